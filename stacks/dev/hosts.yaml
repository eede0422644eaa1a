# yaml-language-server: $schema=../../schema/hosts.schema.json
# Generated examples, not real hosts. Their CPU descriptions come from
# scripts/generate_example_cpus.py.
dev-01:
  cpu: [../cpus/cascadelake.capabilities.xml, ../cpus/cascadelake.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
dev-02:
  cpu: [../cpus/cascadelake.capabilities.xml, ../cpus/cascadelake.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
dev-03:
  cpu: [../cpus/icelake.capabilities.xml, ../cpus/icelake.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
dev-04:
  cpu: [../cpus/icelake.capabilities.xml, ../cpus/icelake.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
dev-05:
  labels: {processor: amd-epyc}
  cpu: [../cpus/rome.capabilities.xml, ../cpus/rome.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
dev-06:
  labels: {processor: amd-epyc}
  cpu: [../cpus/rome.capabilities.xml, ../cpus/rome.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
