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

case $(stat -c %a:%g "$device") in
*[67]:*) ;;
*[67]?:[1-9]*)
    # Join the node's group in this container: udev would undo a change to the device.
    echo "novapool-kvm:x:$(stat -c %g "$device"):$user" >>"$root/etc/group"
    ;;
*)
    chgrp "$group" "$device"
    chmod g+rw "$device"
    ;;
esac
