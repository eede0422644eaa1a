# Loads KVM where the CPU has it, and lets QEMU's user open /dev/kvm.
# A node without KVM is no error here: whether it needs KVM is a matter of its pool.
. "${0%/*}/common.sh"
device=$root/dev/kvm

if [ ! -e "$device" ]; then
    if grep -qw vmx "$root/proc/cpuinfo"; then
        modprobe kvm_intel || say "could not load kvm_intel"
    elif grep -qw svm "$root/proc/cpuinfo"; then
        modprobe kvm_amd || say "could not load kvm_amd"
    fi
fi
if [ ! -e "$device" ]; then
    say "this node has no /dev/kvm; only pools with virt_type qemu can use it"
    exit 0
fi

gid=$(stat -c %g "$device") novas=$(nova_id -g)
case $(stat -c %a "$device"):$gid in
*[67]:*) exit 0 ;;
# QEMU must not join Nova's group, which may use libvirt's socket.
*:0 | *:"$novas") ;;
*[67]?:*)
    # Join the node's group in this container: udev would undo a change to the device.
    echo "novapool-kvm:x:$gid:novapool-qemu" >>"$root/etc/group"
    exit 0
    ;;
esac
chgrp "$qemu_id" "$device"
chmod g+rw "$device"
