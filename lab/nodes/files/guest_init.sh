#!/bin/sh
# The guest's only program. Each second it prints its boot id and a counter, and beside them
# the counter's last value as it reads back from the disk.
/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t devtmpfs devtmpfs /dev
for module in /modules/*; do
    insmod "$module"
done
read -r boot </proc/sys/kernel/random/boot_id
grep -m 1 ^flags /proc/cpuinfo

# The first block after the boot file system.
block=6144
count=0
while :; do
    printf '%-4095s\n' $count |
        dd of=/dev/vda bs=4096 seek=$block iflag=fullblock oflag=direct status=none
    sleep 1
    count=$((count + 1))
    echo guest boot="$boot" count=$count disk=$(
        dd if=/dev/vda bs=4096 skip=$block count=1 iflag=direct status=none
    ) end
done
