# yaml-language-server: $schema=../../schema/fleet.schema.json
# An example: four Intel generations and two of AMD, with one zone per room.
# The hosts and their facts are generated examples.
version: 1
name: prod
openstack_release: "2025.1"

defaults:
  vcpu_type: Broadwell-noTSX-IBRS
  cpu_extra_flags: [pcid, ssbd, md-clear]
  live_migration_interface: bond1.40
  images:
    backend: ceph
    ceph:
      fsid: 3b0f5a52-7c1e-4d0b-9a47-52c1d6e8f904
      pool: vms
      monitors: [192.0.2.10, 192.0.2.11, 192.0.2.12]
  volumes:
    ceph: {fsid: 3b0f5a52-7c1e-4d0b-9a47-52c1d6e8f904, user: cinder}
  reserved: {memory_mb: 16384}
  rollout: {max_unavailable: 10%}

pools:
  # Guests get the first model, and so can move to the older hosts, unless their flavor
  # requires a trait that only the second one has.
  avx512:
    match: {generation: avx512}
    vcpu_type: [Broadwell-noTSX-IBRS, Cascadelake-Server-noTSX]
    cpu_extra_flags: [pcid, ssbd, md-clear, -mpx]
  epyc:
    match: {processor: amd-epyc}
    vcpu_type: EPYC-Rome
    cpu_extra_flags: [-xsaves]
  hpc:
    match: {workload: hpc}
    isolated: true  # So that no guest from Ceph is evacuated to its local disks.
    vcpu_type: host-passthrough
    cpu_extra_flags: []
    images: {backend: raw}
    volumes: {iscsi: true, multipath: true}

zones: {by: label, label: topology.kubernetes.io/zone}

flavors:
  prod.milan.medium: {group: amd-25-1-1, vcpus: 4, ram_mb: 16384, disk_gb: 40}
  prod.hpc.xlarge: {pool: hpc, vcpus: 32, ram_mb: 131072, disk_gb: 200}

# Made-up images and digests. `novapool discover` reads those that your pods run.
kubernetes:
  images:
    libvirt: registry.example.net/libvirt:2025.1-1@sha256:1111111111111111111111111111111111111111111111111111111111111111
    nova_compute: registry.example.net/nova-compute:2025.1-1@sha256:2222222222222222222222222222222222222222222222222222222222222222
    nova_ssh: registry.example.net/nova-ssh:2025.1-1@sha256:3333333333333333333333333333333333333333333333333333333333333333

# Each node holds its certificate in this folder. Where cert-manager runs, prefer `cert_manager: {}`.
libvirt:
  certificates: {host_path: /etc/novapool/pki}

control_plane:
  message_bus:
    hosts: [rabbit-0.prod.example.net, rabbit-1.prod.example.net, rabbit-2.prod.example.net]
    virtual_host: nova
    tls: true
    queues: quorum
  keystone: {auth_url: "https://keystone.prod.example.net/v3", region: RegionOne}
  neutron: {user: neutron, password_secret: neutron_password}

waivers:
  - rule: storage-identity
    hosts: [prd-07, prd-08, prd-09, prd-10]
    reason: The pool is isolated, and nobody resizes to or from its flavor.
    expires: 2027-12-31

hosts: hosts.yaml
