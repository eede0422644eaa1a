# Frozen: every later release must open this file and read it as loaded.json says.
# A new key gets a new folder beside this one.
version: 1
name: stored
openstack_release: Epoxy
x-cluster: &cluster
  fsid: 6F1C0C3E-8F0A-4B57-9D55-0D6C1F2A7B11
  monitors: 192.0.2.10, 192.0.2.11:6789
defaults:
  vcpu_type: Nehalem, Westmere
  cpu_extra_flags: [PCID, -hle]
  earlier: {vcpu_type: Penryn, cpu_extra_flags: ssbd, machine_type: pc-q35-6.2}
  skip_cpu_compare_on_dest: false
  virt_type: qemu
  machine_type: q35
  cell: cell1
  live_migration_interface: bond1.40
  live_migration_ip_version: 6
  images:
    backend: ceph
    ceph:
      <<: *cluster
      pool: disks
      user: compute
      secret_uuid: 11111111-2222-4333-8444-555555555555
      key_secret: disks_key
  volumes:
    ceph:
      <<: *cluster
      user: volumes
      secret_uuid: 66666666-2222-4333-8444-555555555555
      key_secret: volumes_key
    iscsi: true
    multipath: true
  network_agent: {wait_for: /run/openvswitch/db.sock}
  nova_compute_image: registry.example.net/nova:canary
  rollout: {strategy: OnDelete, max_unavailable: 10%, grace_seconds: 60}
pools:
  scratch:
    match: {storage: nvme, fast: true}
    deployed_as: nvme
    isolated: true
    vcpu_type: host-passthrough
    live_migration_interface: 2001:db8::/64
    images:
      backend: lvm
      lvm: {volume_group: scratch}
      encryption: {enabled: true, cipher: aes-cbc-essiv:sha256, key_size: 512}
groups:
  rome: {cpus: amd-23-49-0, match: {rack: 9}, hosts: cmp-1}
zones: {by: label, label: room}
flavors:
  scratch.large:
    vcpus: 8
    ram_mb: 32768
    disk_gb: 80
    group: rome
    pool: scratch
    require_traits: true
    public: false
    extra_specs: {"hw:cpu_policy": dedicated}
hosts: hosts.yaml
cpu_map: cpu_map
control_plane:
  message_bus:
    hosts: [rabbit-0.example.net:5671, "[2001:db8::5]"]
    user: compute
    virtual_host: cell1
    password_secret: bus
    tls: true
    quorum_queues: true
  keystone:
    auth_url: https://keystone.example.net/v3
    user: compute
    project: services
    user_domain: Users
    project_domain: Projects
    password_secret: identity
    region: North
    interface: public
  placement: {endpoint: "https://placement.example.net", user: placement, password_secret: p}
  neutron: {endpoint: "https://neutron.example.net", user: neutron, password_secret: n}
  cinder: {endpoint: "https://cinder.example.net", user: cinder, password_secret: c}
  glance: {endpoint: "https://glance.example.net"}
  barbican: {endpoint: "https://barbican.example.net"}
  ca_config_map: cloud-ca
kubernetes:
  namespace: compute
  create_namespace: false
  api_server: https://192.0.2.1:6443
  images:
    nova_compute: registry.example.net/nova:2025.1
    libvirt: registry.example.net/libvirt:2025.1
    pull_policy: Always
libvirt:
  transport: tls
  certificates: {secret: libvirt-tls}
timeouts: {rollout: 600, registration: 120}
acknowledge:
  - {change: zone, hosts: cmp-1, old: b, new: a, reason: The rack has moved}
waivers:
  - {rule: cpu-startup, hosts: [cmp-1], reason: Board swap is booked, expires: 2027-03-31}
