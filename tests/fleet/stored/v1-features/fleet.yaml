version: 1
openstack_release: "2026.1"
defaults:
  live_migration_interface: eth1
  allocation_ratios: {cpu: 4, ram: 1, disk: 1.2, initial_cpu: 8, initial_ram: 0.9, initial_disk: 1.6}
  reserved: {cpus: 2, memory_mb: 8192, disk_mb: 20480}
  live_migration:
    completion_timeout: 300
    timeout_action: force_complete
    post_copy: false
    auto_converge: true
    bandwidth_mib: 1000
    downtime_ms: 800
    downtime_steps: 5
    downtime_delay: 30
    concurrent: 2
    parallel_connections: 4
  firmware: {serial_number: hardware}
  virtio: {rx_queue_size: 1024, tx_queue_size: 512, max_queues: 8}
  image_cache: {interval: 600, remove_unused: true, keep_originals: 7200, keep_resized: 60, folder: base}
  config_drive: {force: true, format: iso9660, mkisofs: mkisofs}
  host_boot: {resume_guests: true}
  vnc: {enabled: true, proxy_url: "https://vnc.example.net/vnc_lite.html?a=$b"}
  spice: {enabled: true, proxy_url: "https://spice.example.net/spice_auto.html", agent: false}
  serial_console: {enabled: true, proxy_url: "wss://serial.example.net/", port_range: "11000:12000"}
  vendordata:
    static: '{"cloud-init": "#cloud-config\nntp: {enabled: true}", "price": "$5"}'
    targets: ["join@https://join.example.net/v1"]
    authenticate: true
    failure_fatal: true
  notifications:
    driver: messagingv2
    format: both
    on_state_change: vm_state
    topics: [notifications, billing]
    versioned_topics: [events]
pools:
  pinned:
    match: {role: pinned}
    machine_type: q35
    reserved: {cpus: 0}
    cpu_pinning: {dedicated: "4-15,^8", shared: [2, 3], realtime_priority: 50}
    numa: {pack: true, physnets: [{name: physnet1, nodes: [0, 1]}], tunnel_nodes: 1}
    huge_pages:
      sizes: [2MB, 1GB]
      reserved: [{node: 0, size: 2MB, count: 512}, {node: 1, size: 1GB, count: 2}]
    vpmem: {namespaces: [{label: 4GB, names: [ns0, ns1]}, {label: LARGE, names: ns2}]}
    vtpm: {enabled: true, user: daemon, group: daemon, secret_security: [user, host]}
    sev: {available: true, max_guests: 15}
    emulation: {machine_types: [aarch64=virt-8.2]}
    provider:
      traits: [CUSTOM_FAST_DISK]
      resources: [{name: CUSTOM_LICENCE, total: 8, reserved: 1, max_unit: 2, allocation_ratio: 1.5}]
  devices:
    match: {role: devices}
    pci:
      report_in_placement: true
      schedule_in_placement: true
      devices:
        - vendor_id: 10DE
          product_id: "2236"
          address: "*:41:00.*"
          resource_class: a10
          traits: [fast, big]
          managed: false
          live_migratable: true
        - {vendor_id: "8086", product_id: "0953", one_time_use: true}
        - address_pattern: {domain: ".*", bus: "0[2-3]$", slot: "\\d+", function: "[2-7]"}
      aliases:
        - name: a10
          vendor_id: 10de
          product_id: "2236"
          device_type: type-VF
          numa_policy: preferred
          resource_class: a10
          traits: fast
          live_migratable: true
        - {name: nvme, vendor_id: "8086", product_id: "0953"}
    vgpu:
      types:
        - {name: nvidia-35, addresses: ["0000:84:00.0", "0000:85:00.0"], max_instances: 4}
        - {name: nvidia-36, addresses: "0000:86:00.0", resource_class: CUSTOM_BIG_GPU}
  ports:
    match: {role: ports}
    cell: edge
    reserved: {memory_mb: 0}
    file_backed_memory: {size_mb: 1048576}
    pci:
      devices: {devname: ens2f0, physical_network: physnet1, trusted: true, remote_managed: false}
hosts:
  cmp-1:
libvirt: {vnc_tls: true}
control_plane:
  message_bus: {hosts: [bus.example.net]}
  cells:
    edge:
      hosts: [edge.example.net]
      user: edge
      virtual_host: edge
      password_secret: edge_password
      tls: true
      quorum_queues: true
  keystone: {auth_url: "https://keystone.example.net/v3"}
