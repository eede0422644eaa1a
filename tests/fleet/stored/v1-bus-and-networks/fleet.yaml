version: 1
openstack_release: "2025.1"
defaults:
  live_migration_interface: bond1
  console_interface: 192.0.2.0/24
  volumes: {interface: storage0}
  network_agent: {ovsdb: "unix:/run/openvswitch/db.sock"}
  pod: {dns_policy: Default}
  ceph_conf:
    client: {rbd cache: true, rados_osd_op_timeout: 120}
pools:
  routed:
    match: {network: calico}
    network_agent: {ovsdb: none}
    ceph_conf:
      client: {rbd_cache: null}
control_plane:
  message_bus: {hosts: [rabbit.example.net], queues: all-quorum, stream_fanout: true}
  cells:
    edge: {hosts: [rabbit.edge.example.net], queues: quorum, stream_fanout: false}
libvirt:
  pod: {dns_policy: ClusterFirstWithHostNet}
hosts:
  cmp-001: {}
