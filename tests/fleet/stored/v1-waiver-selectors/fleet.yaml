version: 1
openstack_release: "2025.1"
defaults:
  live_migration_interface: eth1
zones: {by: label, label: room}
hosts:
  cmp-1:
    labels: {rack: r1, room: a}
  cmp-2:
    labels: {rack: r2, room: a}
waivers:
  - {rule: image-unpinned, all: true, reason: The registry is ours, expires: 2027-03-31}
  - rule: cpu-startup
    match: {rack: [r1, r2]}
    pool: default
    zone: a
    group: intel-6-85-7
    reason: Board swap is booked
    expires: 2027-03-31
