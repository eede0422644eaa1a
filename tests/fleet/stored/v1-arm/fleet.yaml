version: 1
openstack_release: "2025.1"
defaults:
  live_migration_interface: eth1
pools:
  arm:
    match: {kubernetes.io/arch: arm64}
    arch: aarch64
    machine_type: virt-7.2
kubernetes:
  images:
    aarch64:
      libvirt: registry.example.net/nova-libvirt:2025.1-arm64
      nova_compute: registry.example.net/nova-compute:2025.1-arm64
      nova_ssh: registry.example.net/nova-ssh:2025.1-arm64
hosts:
  cmp-1:
  cmp-2: {labels: {kubernetes.io/arch: arm64}}
acknowledge:
  - {change: architecture, hosts: cmp-2, old: x86_64, new: aarch64, reason: Its guests run on.}
