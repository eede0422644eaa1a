version: 1
openstack_release: "2025.1"
defaults: {live_migration_interface: eth1}
rules: rules.py
hosts: {}
