# Runs libvirtd and virtlogd outside the pod's cgroups, and stops libvirtd when the pod stops.
#
# This script stays inside them: the container runtime needs a process there to signal, and to
# run probes beside. If it is killed outright, libvirtd lives on until the next pod stops it.
. "${0%/*}/common.sh"
. "$here/processes.sh"
. "$here/configure.sh"
. "$here/virtlogd.sh"

start_libvirtd() {
    write_configuration "$address" "$security_driver"
    say "libvirtd listens on ${address:-loopback, until nova-compute announces an address}"
    (
        # Guests inherit it. With the pod's, the kernel would kill the node's own daemons first.
        { echo 0 >/proc/self/oom_score_adj; } 2>/dev/null || say "guests keep the pod's OOM score"
        # libvirtd locks its pid file, so a stale one does no harm.
        exec sh "$here/leave_cgroups.sh" libvirtd --listen \
            --config "$root/etc/libvirt/libvirtd.conf"
    ) 9>&- &
    record libvirtd "$!"
}

# Sets $address, if another has been announced and the node has it.
has_new_address() {
    wanted=$(announced)
    [ -n "$wanted" ] && [ "$wanted" != "$address" ] && is_on_node "$wanted" && address=$wanted
}

# The kubelet's graceful shutdown stops pods before systemd knows of it, but logind does.
is_going_down() {
    has_systemd || return 1
    [ "$(on_node 5 systemctl is-system-running 2>&1)" = stopping ] ||
        [ "$(on_node 5 busctl get-property org.freedesktop.login1 /org/freedesktop/login1 \
            org.freedesktop.login1.Manager PreparingForShutdown 2>&1)" = "b true" ]
}

finish() {
    if is_going_down; then
        say "the node is going down; libvirtd stays, so that its guests can be shut down"
    elif [ -n "${!:-}" ]; then
        stop libvirtd "$!"
    fi
    exit 0
}

mkdir -p "$run"
exec 9>"$run/libvirtd.lock"
flock -w $((patience * 3)) 9 || fail "another libvirt pod is still running on this node"
trap finish TERM INT
if is_running libvirtd; then
    ! is_going_down || fail "the node is going down, and its libvirtd must shut the guests down"
    say "an earlier pod left its libvirtd behind"
    stop libvirtd "$pid"
fi
if listens 'libvirt|virtqemud'; then
    fail "a libvirt that novapool did not start listens in /run/libvirt on this node;" \
        "stop it and mask its systemd sockets (its guests keep running)"
fi
prepare_files
raise_open_files
for part in accounts kvm systemd; do
    sh "$here/$part.sh" 9>&-
done
security_driver=$(sh "$here/apparmor.sh" 9>&-)
retire_idle_virtlogd
keep_virtlogd || fail "$problem"

address=
has_new_address || [ -z "$wanted" ] || say "the announced address $wanted is not on this node"
start_libvirtd
while sleep 1 9>&- && is_running libvirtd; do
    keep_virtlogd || say "$problem"
    if has_new_address; then
        stop libvirtd "$!"
        wait "$!" || true
        start_libvirtd
    fi
done
wait "$!"
