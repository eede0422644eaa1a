# yaml-language-server: $schema=../../schema/fleet.schema.json
# An example: one zone per kind of CPU. The hosts and their facts are generated examples.
version: 1
name: staging
openstack_release: "2026.1"

defaults:
  # A zone holds identical CPUs, so guests can have all that their host offers.
  vcpu_type: host-model
  live_migration_interface: 198.51.100.0/24
  images: {backend: local}

pools:
  # Tungsten Fabric's vRouter has taken over the tunnel interface and its address.
  vrouter:
    match: {network: tungsten-fabric}
    live_migration_interface: vhost0
  scratch:
    match: {storage: local-nvme}
    vcpu_type: host-passthrough
    images:
      backend: lvm
      encryption: {enabled: true}

groups:
  skylake: {cpus: [intel-6-85-4]}
  icelake: {cpus: [intel-6-106-6]}
  milan: {cpus: [amd-25-1-1]}

zones: {by: cpu}

flavors:
  staging.scratch.large: {pool: scratch, vcpus: 16, ram_mb: 65536, disk_gb: 400}

control_plane:
  message_bus: {hosts: [rabbitmq.staging.example.net], virtual_host: nova}
  keystone: {auth_url: "https://keystone.staging.example.net/v3", region: RegionOne}

waivers:
  - rule: lvm-preview
    hosts: &scratch [stg-07, stg-08]
    reason: The scratch pool is where encrypted LVM is tried out.
    expires: &trial-ends 2027-12-31
  - rule: host-undrainable
    hosts: *scratch
    reason: Scratch guests are disposable, and are deleted before maintenance.
    expires: *trial-ends
  - rule: storage-identity
    hosts: *scratch
    reason: No disk here is on Ceph, and a resize onto these hosts may fail.
    expires: *trial-ends

hosts: hosts.yaml
