# Runs libvirtd outside the pod's cgroups, and stops it when the pod stops.
#
# This script stays inside them: the container runtime needs a process there to signal, and to
# run probes beside. If it is killed outright, libvirtd lives on until the next pod stops it.
here=${0%/*}
. "$here/common.sh"
patience=${NOVAPOOL_PATIENCE:-30}
record=$run/libvirtd.owner

# Prints what tells a living process from a later one with the same pid.
identify() {
    stat=$(cat "/proc/$1/stat" 2>/dev/null) || return 0
    set -- "$1" ${stat##*) }
    [ "$2" = Z ] || echo "$1 ${21} $(cat /proc/sys/kernel/random/boot_id)"
}

# Signals one process, never its children: those are the guests.
stop() {
    identity=$(identify "$1")
    [ -n "$identity" ] || return 0
    for signal in TERM KILL; do
        say "sending $signal to libvirtd (pid $1); guests keep running"
        kill -s "$signal" "$1" 2>/dev/null || true
        ticks=$((patience * 5))
        while [ "$ticks" -gt 0 ]; do
            [ "$(identify "$1")" = "$identity" ] || return 0
            sleep 0.2
            ticks=$((ticks - 1))
        done
    done
    fail "libvirtd (pid $1) does not stop"
}

stop_orphan() {
    [ -s "$record" ] || return 0
    read -r pid rest <"$record"
    if [ "$(identify "$pid")" = "$pid $rest" ]; then
        say "an earlier pod left its libvirtd behind"
        stop "$pid"
    fi
}

refuse_stranger() {
    # The flags 00010000 mark a listening socket.
    if grep -Eq " 00010000 .* (/var)?$root/run/libvirt/(libvirt|virtqemud)-sock\$" /proc/net/unix
    then
        fail "a libvirt that novapool did not start listens in /run/libvirt on this node;" \
            "stop it and mask its systemd sockets (its guests keep running)"
    fi
}

configure() {
    mkdir -p "$root/etc/libvirt" "$root/etc/pki/CA" "$root/etc/pki/libvirt/private" "$pki"
    # mdevctl refuses to run without them, and the node's folder hides the image's.
    mkdir -p "$root/etc/mdevctl.d/scripts.d/callouts" "$root/etc/mdevctl.d/scripts.d/notifiers"
    cp "$here/libvirtd.conf" "$here/qemu.conf" "$root/etc/libvirt"
    # As the source of a migration libvirtd is a client, and those paths are fixed.
    ln -sf "$pki/ca-cert.pem" "$root/etc/pki/CA/cacert.pem"
    ln -sf "$pki/client-cert.pem" "$root/etc/pki/libvirt/clientcert.pem"
    ln -sf "$pki/client-key.pem" "$root/etc/pki/libvirt/private/clientkey.pem"
    # So are those from which it reloads its certificate, whatever libvirtd.conf says.
    ln -sf "$pki/server-cert.pem" "$root/etc/pki/libvirt/servercert.pem"
    ln -sf "$pki/server-key.pem" "$root/etc/pki/libvirt/private/serverkey.pem"
}

mkdir -p "$run"
exec 9>"$run/libvirtd.lock"
flock -w $((patience * 3)) 9 || fail "another libvirt pod is still running on this node"
stop_orphan
refuse_stranger
configure
sh "$here/kvm.sh" 9>&-

trap '[ -z "${!:-}" ] || stop "$!"; exit 0' TERM INT
# libvirtd locks its pid file, so a stale one does no harm.
sh "$here/leave_cgroups.sh" libvirtd --listen --config "$root/etc/libvirt/libvirtd.conf" 9>&- &
identify "$!" >"$record"
wait "$!"
