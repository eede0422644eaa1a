images:
  tags:
    nova_compute: registry.example.net/nova:2025.1
endpoints:
  identity:
    auth:
      nova: {password: CANARYnova}
console:
  novnc:
    compute: {vncserver_proxyclient_interface: bond0}
conf:
  enable_iscsi: true
  libvirt: {live_migration_interface: bond1}
  hypervisor: {host_network_cidr: 192.0.2.0/24}
  rootwrap: |
    [DEFAULT]
    use_syslog = False
  nova:
    DEFAULT:
      reserved_host_memory_mb: 8192
      instance_usage_audit: null
    libvirt:
      cpu_mode: custom
      cpu_models: [Broadwell-noTSX-IBRS, Cascadelake-Server-noTSX]
    neutron:
      metadata_proxy_shared_secret: CANARYmetadata
    vnc:
      novncproxy_base_url: https://console.example.net/vnc_auto.html
  overrides:
    nova_compute:
      labels:
        - label: {key: processor, values: [rome, milan]}
          conf:
            nova:
              libvirt: {cpu_models: EPYC-Rome}
        - label: {key: gpu, values: [a10]}
          conf:
            libvirt: {live_migration_interface: bond2}
            nova:
              pci:
                device_spec: '{"vendor_id": "10de", "product_id": "2236"}'
                alias:
                  type: multistring
                  values:
                    - '{"name": "a10", "vendor_id": "10de", "product_id": "2236"}'
                    - '{"name": "gpu", "vendor_id": "10de", "product_id": "2236"}'
      hosts:
        - name: cmp-5
          conf:
            nova:
              DEFAULT: {cpu_allocation_ratio: 1.0}
