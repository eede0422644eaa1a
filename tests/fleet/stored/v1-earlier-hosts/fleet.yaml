version: 1
openstack_release: "2025.1"
defaults:
  arch: x86_64
  live_migration_interface: eth1
  vcpu_type: Skylake-Server-noTSX-IBRS
  earlier:
    - {vcpu_type: host-model, hosts: [cmp-1]}
    - {vcpu_type: Broadwell-noTSX-IBRS, except_hosts: cmp-3}
hosts:
  cmp-1:
  cmp-2:
  cmp-3:
