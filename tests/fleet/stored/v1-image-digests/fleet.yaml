# Frozen.
version: 1
openstack_release: 2025.1
hosts:
  a:
    images:
      "registry.example.net:5000/libvirt:2025.1": "sha256:abababababababababababababababababababababababababababababababab"
