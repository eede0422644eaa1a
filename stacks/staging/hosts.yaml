# yaml-language-server: $schema=../../schema/hosts.schema.json
# Generated examples, not real hosts. Their CPU descriptions come from
# scripts/generate_example_cpus.py.
stg-01:
  cpu: [../cpus/skylake.capabilities.xml, ../cpus/skylake.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
stg-02:
  cpu: [../cpus/skylake.capabilities.xml, ../cpus/skylake.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
stg-03:
  labels: {network: tungsten-fabric}
  cpu: [../cpus/icelake.capabilities.xml, ../cpus/icelake.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
stg-04:
  labels: {network: tungsten-fabric}
  cpu: [../cpus/icelake.capabilities.xml, ../cpus/icelake.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
stg-05:
  cpu: [../cpus/milan.capabilities.xml, ../cpus/milan.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
stg-06:
  cpu: [../cpus/milan.capabilities.xml, ../cpus/milan.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
stg-07:
  labels: {storage: local-nvme}
  cpu: [../cpus/milan.capabilities.xml, ../cpus/milan.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
stg-08:
  labels: {storage: local-nvme}
  cpu: [../cpus/milan.capabilities.xml, ../cpus/milan.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
