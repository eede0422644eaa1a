# Sets a tier C node up at each boot, before its kubelet starts.
set -eu
modprobe -a virtio_pci virtio_net tun overlay dm_mod
ip -batch /etc/lab/links
sh /etc/lab/switch system
vgs nova-vol || vgcreate nova-vol /dev/nvme0n4

# Each switch between processes empties the emulator's TLB, so there should be few.
mountpoint -q /sys/kernel/debug || mount -t debugfs debugfs /sys/kernel/debug
echo NO_WAKEUP_PREEMPTION >/sys/kernel/debug/sched/features
echo 48000000 >/sys/kernel/debug/sched/latency_ns
echo 12000000 >/sys/kernel/debug/sched/min_granularity_ns
