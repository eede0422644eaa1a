# yaml-language-server: $schema=../../schema/fleet.schema.json
# Runs on the lab as it is: `make demo`. The hosts and their facts are generated examples.
version: 1
name: dev
openstack_release: "2026.1"

defaults:
  vcpu_type: Cascadelake-Server-noTSX
  cpu_extra_flags: [-mpx]  # Ice Lake dropped it
  live_migration_interface: eth1
  images: {backend: local}

pools:
  epyc:
    match: {processor: amd-epyc}
    vcpu_type: EPYC-Rome
    cpu_extra_flags: [-xsaves]

zones: {by: cpu}

flavors:
  dev.icelake.small: {group: intel-6-106-6, vcpus: 1, ram_mb: 512, disk_gb: 1}
  dev.rome.small: {group: amd-23-49-0, vcpus: 1, ram_mb: 512, disk_gb: 1}

control_plane:
  message_bus: {hosts: [rabbitmq.openstack.svc]}
  keystone: {auth_url: "http://keystone-api.openstack.svc:5000/v3"}

hosts: hosts.yaml
