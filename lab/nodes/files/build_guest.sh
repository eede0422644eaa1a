# Makes /out/guest.raw, a bootable disk. /out/init is its program.
set -eu
release=$(ls /usr/lib/modules)
mkdir -p /tmp/initramfs
cd /tmp/initramfs
mkdir bin dev proc modules
cp /bin/busybox bin
ln -s busybox bin/sh
install /out/init init
order=10
for module in $(modprobe -S "$release" -a --show-depends virtio_pci virtio_blk virtio_net button evdev |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }'); do
    order=$((order + 1))
    cp "$module" "modules/$order-${module##*/}"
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
mcopy -i $disk "/boot/vmlinuz-$release" ::vmlinuz
mcopy -i $disk /tmp/initrd /tmp/syslinux.cfg ::
syslinux --install $disk
truncate -s 28M $disk
