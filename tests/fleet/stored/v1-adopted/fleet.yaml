version: 1
openstack_release: "2025.1"
manage_pods: [cmp-001]
aggregates:
  "East :: rack 1":
    zone: east
    metadata: {ssd: "true"}
    hosts: [cmp-001]
    match: {rack: "1"}
acknowledge:
  - {change: hand-back, hosts: [cmp-002], reason: back to the chart}
hosts: {cmp-001: {}, cmp-002: {}}
