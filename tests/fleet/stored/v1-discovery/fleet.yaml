version: 1
openstack_release: "2025.1"
discovery:
  selector: {openstack-compute-node: enabled}
  labels: [topology.kubernetes.io/zone, example.net/*]
  libvirt_pods: {namespace: openstack, selector: {application: libvirt}, container: libvirt}
hosts: {}
