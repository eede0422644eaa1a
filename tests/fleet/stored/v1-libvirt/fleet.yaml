# Frozen.
version: 1
openstack_release: 2025.1
libvirt:
  qemu_certificate: node
  vnc_tls: false
  apparmor: false
  shutdown_seconds: 600
  libvirtd_conf: {max_workers: 80, log_filters: "1:qemu"}
  qemu_conf: {set_process_name: true, hugetlbfs_mount: [/dev/hugepages], max_core: unlimited}
  ceph_conf:
    client: {rbd_cache_size: 67108864}
hosts: {}
