#!/bin/sh
# Starts a tier C node. Its disks: the root, the images, the seed, and one for a volume group.
set -eu
export PATH=/usr/sbin:/usr/bin LANG=C.UTF-8
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mountpoint -q /dev || mount -t devtmpfs devtmpfs /dev
mkdir -p /dev/pts /dev/shm
mount -t devpts -o ptmxmode=666,mode=620,gid=5 devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs -o mode=755 tmpfs /run

# Not KVM: loading that is the libvirt pod's job, and no udev rule does it here.
modprobe -a virtio_pci virtio_net tun overlay dm_mod
/lib/systemd/systemd-udevd --daemon
until [ -b /dev/nvme0n4 ]; do
    sleep 0.2
done
mount /dev/nvme0n2 /var/lib/containerd
tar -C / -xf /dev/nvme0n3 --no-overwrite-dir
vgcreate nova-vol /dev/nvme0n4

# The emulator is so slow at AES-GCM that no migration would end. The next choice is ChaCha20.
for etc in /var/lib/containerd/*.overlayfs/snapshots/*/fs/etc; do
    mkdir -p "$etc/gnutls"
    printf '[overrides]\ntls-disabled-cipher = AES-256-GCM\n' >"$etc/gnutls/config"
done
# Each switch between processes empties the emulator's TLB, so there should be few.
mount -t debugfs debugfs /sys/kernel/debug
echo NO_WAKEUP_PREEMPTION >/sys/kernel/debug/sched/features
echo 48000000 >/sys/kernel/debug/sched/latency_ns
echo 12000000 >/sys/kernel/debug/sched/min_granularity_ns
# Polling and probes could take the whole CPU. They get what a starting Nova leaves them.
while sleep 10; do
    read -r nova </run/novapool/nova-compute.lock && renice -n -10 -p "$nova" || true
done >/dev/null 2>&1 &
export GOGC=400 GODEBUG=asyncpreemptoff=1
exec nice -n 10 sh /etc/lab/node.sh
