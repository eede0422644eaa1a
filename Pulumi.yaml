name: novapool
description: OpenStack compute pools on Kubernetes
runtime:
  name: python
  options:
    toolchain: pip
    virtualenv: .venv
stackConfigDir: stacks
options:
  # After a failed update the OpenStack provider's state holds members that Nova does not.
  refresh: always
