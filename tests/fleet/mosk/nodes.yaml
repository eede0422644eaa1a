apiVersion: v1
kind: List
metadata: {resourceVersion: ""}
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: cmp-1
      annotations: {bootstrap: CANARY-annotation}
      labels:
        feature.node.kubernetes.io/cpu-cpuid.ADX: "true"
        feature.node.kubernetes.io/cpu-cpuid.AESNI: "true"
        feature.node.kubernetes.io/cpu-cpuid.AVX: "true"
        feature.node.kubernetes.io/cpu-cpuid.AVX2: "true"
        feature.node.kubernetes.io/cpu-cpuid.FMA3: "true"
        feature.node.kubernetes.io/cpu-cpuid.SHA: "true"
        feature.node.kubernetes.io/cpu-cpuid.SSE4A: "true"
        feature.node.kubernetes.io/cpu-model.family: "23"
        feature.node.kubernetes.io/cpu-model.id: "49"
        feature.node.kubernetes.io/cpu-model.vendor_id: AMD
        kubernetes.io/arch: amd64
        openstack-compute-node: enabled
        processor: amd-epyc
    status:
      nodeInfo: {kernelVersion: 6.8.0-45-generic}
  - apiVersion: v1
    kind: Node
    metadata:
      name: cmp-2
      labels:
        example.net/scratch: "true"
        network: dpdk
        openstack-compute-node: enabled
  - apiVersion: v1
    kind: Node
    metadata:
      name: ctl-1
      labels: {openstack-control-plane: enabled}
