# Frozen.
version: 1
openstack_release: 2025.1
timeouts: {up: 7200}
hosts: {}
