# Frozen.
version: 1
openstack_release: 2025.1
libvirt: {vnc_tls: true, vnc_ca_config_map: console-ca}
hosts: {}
