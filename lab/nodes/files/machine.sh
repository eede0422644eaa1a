# Makes a tier C node's own disks in /node and powers it on. Arguments: QEMU's further options.
set -eu
cd /node
for disk in root images; do
    qemu-img create -q -f qcow2 -F raw -b "/disks/$disk.raw" "$disk.qcow2"
done
tar -C seed -cf seed.tar .
qemu-img convert -O qcow2 seed.tar seed.qcow2
qemu-img create -q -f qcow2 volumes.qcow2 4G

set -- "$@" -device nvme,serial=lab
for disk in root images seed volumes; do
    set -- "$@" -drive "file=$disk.qcow2,id=$disk,if=none,cache=unsafe" -device "nvme-ns,drive=$disk"
done
# Without fine timers, Go's runtime wakes 250 times a second and not thousands.
exec qemu-system-x86_64 -nodefaults -display none -serial stdio \
    -accel tcg,tb-size=768 -m 2560 -kernel /boot/vmlinuz-* \
    -append "root=/dev/nvme0n1 rootwait rw init=/init console=ttyS0 quiet net.ifnames=0
        mitigations=off systemd.show_status=1 nosoftlockup no_timer_check init_on_alloc=0
        highres=off tsc=reliable preempt=none" "$@"
