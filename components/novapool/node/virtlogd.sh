# Keeps a virtlogd running, which rotates the logs of guests' consoles.
#
# It holds the reading end of each guest's pipes, and no other can take those over. So it outlives
# the pod, and holds nothing of the container's.

has_guests() {
    for status in "$root"/run/libvirt/qemu/*.xml; do
        guest=$(cat "${status%.xml}.pid" 2>/dev/null) || continue
        [ -z "$(identify "$guest")" ] || return 0
    done
    return 1
}

# Only while libvirtd is down, so that no guest is about to start.
retire_idle_virtlogd() {
    if is_running virtlogd && ! has_guests; then
        stop virtlogd "$pid"
    fi
}

# Sets $problem and fails if none can be started. One that an earlier libvirt left will do.
keep_virtlogd() {
    if is_running virtlogd || listens virtlogd; then
        return 0
    fi
    say "starting virtlogd"
    log=$root/var/log/libvirt/virtlogd.log
    mkdir -p "${log%/*}"
    (
        exec 9>&- </dev/null >>"$log" 2>&1
        cd /
        # Guests lose their consoles' logs with it, so it is the last that the kernel should kill.
        [ "$(cat /proc/self/oom_score_adj)" -le -900 ] ||
            { echo -900 >/proc/self/oom_score_adj; } 2>/dev/null || true
        setsid sh "$here/leave_cgroups.sh" virtlogd --config "$root/etc/libvirt/virtlogd.conf" &
        record virtlogd "$!"
    )
    ticks=$((patience * 20))
    until listens virtlogd; do
        ticks=$((ticks - 1))
        if [ "$ticks" -le 0 ] || ! is_running virtlogd; then
            problem="virtlogd does not start, and no guest can without it: $(tail -n 1 "$log")"
            return 1
        fi
        sleep 0.1
    done
}
