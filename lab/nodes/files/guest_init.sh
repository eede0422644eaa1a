#!/bin/sh
# The guest's only program. Each second it prints its boot id and a counter, and beside them the
# counter's last value as it reads back from each disk. With a port, it serves a shell.
/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t devtmpfs devtmpfs /dev
for module in /modules/*; do
    case $module in
    # Open vSwitch's userspace datapath would not finish its checksums.
    *virtio_net*) insmod "$module" csum=0 gso=0 ;;
    *) insmod "$module" ;;
    esac
done
read -r boot </proc/sys/kernel/random/boot_id
grep -m 1 ^flags /proc/cpuinfo

# The first block after the boot file system, and the one after next.
block=6144 farewell=6146
store() {
    printf '%-4095s\n' "$3" | dd of="$1" bs=4096 seek="$2" iflag=fullblock oflag=direct status=none
}
load() {
    dd if="$1" bs=4096 skip="$2" count=1 iflag=direct status=none | tr -d '\0 '
}

last_disk() {
    ls /dev/vd? | tail -n 1
}
echo "guest last shut down as $(load "$(last_disk)" $farewell) end"
# One of these is the power button, and nobody types on the keyboard.
for input in /dev/input/event*; do
    { dd if="$input" bs=24 count=1 status=none >/dev/null &&
        store "$(last_disk)" $farewell "$boot" && poweroff -f; } &
done

if ip link set eth0 up 2>/dev/null; then
    printf '#!/bin/sh\n[ $1 != bound ] || ifconfig eth0 $ip netmask $subnet mtu $mtu\n' >/lease
    chmod +x /lease
    { udhcpc -q -t 1000 -T 1 -O mtu -s /lease >/dev/null 2>&1 && nc -ll -p 2323 -e sh; } &
fi

count=0
while :; do
    disks=$(ls /dev/vd?)
    for disk in $disks; do
        store "$disk" $block $count
    done
    sleep 1
    count=$((count + 1))
    echo guest boot="$boot" count=$count disks=$(for disk in $disks; do
        echo "$(load "$disk" $block),"
    done | tr -d '\n') end
done
