# Frozen, like fleet.yaml.
x-versions: &versions {libvirt: 10.0.0, qemu: 8.10, kernel: 6.8.0-45-generic, microcode: 0x830107a}
cmp-1:
  labels: {storage: nvme, fast: true, room: a}
  cpu: cpu.xml
  versions: *versions
  node: node-1
  service: cmp-1.example.net
  compute_id: 77777777-2222-4333-8444-555555555555
  maintenance: true
cmp-2:
  labels: {room: b}
  nfd: {arch: amd64, vendor: AMD, family: 23, model: 49, cpuid: AESNI AVX AVX2}
cmp-3:
