# yaml-language-server: $schema=../../schema/hosts.schema.json
# Generated examples, not real hosts. Their CPU descriptions come from
# scripts/generate_example_cpus.py.
prd-01:
  labels: {rack: r1, topology.kubernetes.io/zone: room-a}
  cpu: [../cpus/broadwell.capabilities.xml, ../cpus/broadwell.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
prd-02:
  labels: {rack: r2, topology.kubernetes.io/zone: room-b}
  cpu: [../cpus/broadwell.capabilities.xml, ../cpus/broadwell.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
prd-03:
  labels: {generation: avx512, topology.kubernetes.io/zone: room-a}
  cpu: [../cpus/cascadelake.capabilities.xml, ../cpus/cascadelake.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
prd-04:
  labels: {generation: avx512, topology.kubernetes.io/zone: room-b}
  cpu: [../cpus/cascadelake.capabilities.xml, ../cpus/cascadelake.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
prd-05:
  labels: {generation: avx512, topology.kubernetes.io/zone: room-a}
  cpu: [../cpus/icelake.capabilities.xml, ../cpus/icelake.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
prd-06:
  labels: {generation: avx512, topology.kubernetes.io/zone: room-b}
  cpu: [../cpus/icelake.capabilities.xml, ../cpus/icelake.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
prd-07:
  labels: {workload: hpc, topology.kubernetes.io/zone: room-a}
  cpu: [../cpus/sapphirerapids.capabilities.xml, ../cpus/sapphirerapids.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
prd-08:
  labels: {workload: hpc, topology.kubernetes.io/zone: room-b}
  cpu: [../cpus/sapphirerapids.capabilities.xml, ../cpus/sapphirerapids.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
prd-09:
  labels: {workload: hpc, topology.kubernetes.io/zone: room-a}
  cpu: [../cpus/sapphirerapids.capabilities.xml, ../cpus/sapphirerapids.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
prd-10:
  labels: {workload: hpc, topology.kubernetes.io/zone: room-b}
  cpu: [../cpus/sapphirerapids.capabilities.xml, ../cpus/sapphirerapids.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
prd-11:
  labels: {processor: amd-epyc, topology.kubernetes.io/zone: room-a}
  cpu: [../cpus/rome.capabilities.xml, ../cpus/rome.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
prd-12:
  labels: {processor: amd-epyc, topology.kubernetes.io/zone: room-b}
  cpu: [../cpus/rome.capabilities.xml, ../cpus/rome.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
prd-13:
  labels: {processor: amd-epyc, topology.kubernetes.io/zone: room-a}
  cpu: [../cpus/milan.capabilities.xml, ../cpus/milan.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
prd-14:
  labels: {processor: amd-epyc, topology.kubernetes.io/zone: room-b}
  cpu: [../cpus/milan.capabilities.xml, ../cpus/milan.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
prd-15:
  labels: {processor: amd-epyc, topology.kubernetes.io/zone: room-a}
  cpu: [../cpus/milan.capabilities.xml, ../cpus/milan.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
prd-16:
  labels: {processor: amd-epyc, topology.kubernetes.io/zone: room-b}
  cpu: [../cpus/milan.capabilities.xml, ../cpus/milan.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
