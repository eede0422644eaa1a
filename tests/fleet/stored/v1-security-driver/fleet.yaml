# Frozen.
version: 1
openstack_release: 2025.1
hosts:
  a:
    security_driver: apparmor
