# Frozen. `host_path` excludes `secret`, which ../v1 uses.
version: 1
openstack_release: 2025.1
libvirt:
  certificates: {host_path: /etc/pki/compute}
hosts: {}
