# Keeps track of the daemons that outlive the container that started them.

# Prints what tells a living process from a later one with the same pid.
identify() {
    stat=$(cat "/proc/$1/stat" 2>/dev/null) || return 0
    set -- "$1" ${stat##*) }
    [ "$2" = Z ] || echo "$1 ${21} $(cat /proc/sys/kernel/random/boot_id)"
}

# Arguments: a daemon's name and its pid.
record() {
    identify "$2" >"$run/$1.owner"
}

# Sets $pid to that of the daemon with this name, or fails if it is gone.
is_running() {
    [ -s "$run/$1.owner" ] && read -r pid rest <"$run/$1.owner" &&
        [ "$(identify "$pid")" = "$pid $rest" ]
}

# Signals one process, never its children: those are the guests. Arguments: its name and pid.
stop() {
    identity=$(identify "$2")
    [ -n "$identity" ] || return 0
    for signal in TERM KILL; do
        say "sending $signal to $1 (pid $2); guests keep running"
        kill -s "$signal" "$2" 2>/dev/null || true
        ticks=$((patience * 5))
        while [ "$ticks" -gt 0 ]; do
            [ "$(identify "$2")" = "$identity" ] || return 0
            sleep 0.2
            ticks=$((ticks - 1))
        done
    done
    fail "$1 (pid $2) does not stop"
}

# Argument: a pattern of sockets in /run/libvirt. The flags 00010000 mark a listening one.
listens() {
    grep -Eq " 00010000 .* (/var)?$root/run/libvirt/($1)-sock\$" /proc/net/unix
}
