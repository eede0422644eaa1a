# Shuts the guests down before the node stops their storage and network. It runs on the node, as
# the ExecStop of novapool-guests.service.
. "${0%/*}/common.sh"
. "$here/processes.sh"
lock=$run/nova-compute.lock

holds_lock() {
    for descriptor in "/proc/$1"/fd/*; do
        [ ! "$descriptor" -ef "$lock" ] || return 0
    done
    return 1
}

# Nova would record each guest as stopped by its owner, and leave it off after the boot.
end_nova() {
    exec 8>>"$lock"
    tries=0
    until flock -w 1 8; do
        tries=$((tries + 1))
        if [ "$tries" -gt 30 ]; then
            say "nova-compute does not end, and may record the guests as stopped"
            return
        fi
        # Nova takes minutes over SIGTERM, even when it is idle.
        signal=TERM
        [ "$tries" -le $((patience / 6 + 1)) ] || signal=KILL
        holder=$(cat "$lock")
        ! holds_lock "$holder" || kill -s "$signal" "$holder" 2>/dev/null || true
    done
    # Keeps the lock until the node's last moment: a Nova that came back would resume the guests.
    (sleep $((patience * 120)) </dev/null >/dev/null 2>&1 & echo "$!" >"$lock")
    exec 8>&-
}

# The node has no virsh, but libvirtd still has its container's files.
in_libvirt() {
    timeout 10 nsenter --target "$pid" --mount --root -- /usr/bin/env "PATH=$node_path" \
        virsh --quiet --connect qemu:///system "$@"
}

# Someone who stops or restarts the unit does not mean to stop the guests.
[ "$(systemctl is-system-running)" = stopping ] || exit 0
end_nova
deadline=$(($(date +%s) + shutdown_seconds)) next_press=0 guests=
while [ "$(date +%s)" -lt "$deadline" ]; do
    if ! is_running libvirtd; then
        say "libvirtd is not running, so no guest can be shut down"
        exit 0
    fi
    if listed=$(in_libvirt list --state-running --uuid); then
        guests=$(echo $listed)
        if [ -z "$guests" ]; then
            say "no guest is running any more"
            exit 0
        fi
    fi
    # Again and again: a guest that is booting, or has a locked screen, misses a press.
    if [ -n "$guests" ] && [ "$(date +%s)" -ge "$next_press" ]; then
        say "pressing the power button of $guests"
        for guest in $guests; do
            in_libvirt shutdown --mode acpi "$guest" >/dev/null 2>&1 &
        done
        wait
        next_press=$(($(date +%s) + patience / 3))
    fi
    sleep 1
done
say "libvirt.shutdown_seconds are over; guests that still run lose their power${guests:+: $guests}"
