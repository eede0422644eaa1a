# The libvirt container's readiness probe.
. "${0%/*}/common.sh"
. "$here/processes.sh"

if ! listens virtlogd; then
    say "virtlogd is not running, so no guest can start; see /var/log/libvirt/virtlogd.log"
    exit 1
fi
exec virsh --connect qemu:///system version
