# Makes /out/guest.raw, a bootable disk. Argument: the kernel's release. /out/init is its program.
set -eu
mkdir -p /tmp/initramfs
cd /tmp/initramfs
mkdir bin dev proc modules
cp /bin/busybox bin
ln -s busybox bin/sh
install /out/init init
order=10
for module in $(modprobe -S "$1" -a --show-depends virtio_pci virtio_blk | awk '!seen[$2]++ { print $2 }'); do
    order=$((order + 1))
    cp "$module" "modules/$order.ko"
done
find . | busybox cpio -o -H newc >/tmp/initrd

cat >/tmp/syslinux.cfg <<END
DEFAULT guest
LABEL guest
LINUX vmlinuz
INITRD initrd
APPEND console=ttyS0 quiet no_timer_check nosoftlockup mitigations=off cryptomgr.notests
END
disk=/out/guest.raw
mkfs.vfat -C $disk 24576
mcopy -i $disk "/boot/vmlinuz-$1" ::vmlinuz
mcopy -i $disk /tmp/initrd /tmp/syslinux.cfg ::
syslinux --install $disk
truncate -s 28M $disk
