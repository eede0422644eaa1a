# Writes libvirt's files: those of the ConfigMap, and what only the node can tell.

# Prints an IPv6 address as /proc/net/if_inet6 does.
in_full() (
    IFS=:
    before=${1%%::*} after=
    [ "$before" = "$1" ] || after=${1#*::}
    set -- $before $after
    zeros=$((8 - $#))
    for group in $before; do printf %04x "0x$group"; done
    [ "$zeros" -le 0 ] || printf "%0$((zeros * 4))d" 0
    for group in $after; do printf %04x "0x$group"; done
)

# libvirtd does not start with an address that it cannot bind, such as a tentative one (flag 0x40).
is_on_node() {
    case $1 in
    *:*) grep -sqE "^$(in_full "$1")( [0-9a-f]+){3} [0-389ab][0-9a-f] " "$root/proc/net/if_inet6" ;;
    *) grep -sxE -A 2 " *[|]-- $1" "$root/proc/net/fib_trie" | grep -q '/32 host LOCAL' ;;
    esac
}

# Hard limits come from the container runtime, and soft ones are too low for many guests.
raise_open_files() {
    ulimit -Sn 1048576 2>/dev/null || ulimit -Sn "$(ulimit -Hn)"
}

# libvirt starts no guest if it cannot give QEMU a limit, so settle for the most that it can.
# Arguments: the option in qemu.conf, the shell's flag for that limit, and what libvirt adds to it.
fit_limit() {
    limit=$(grep "^$1 = " "$here/qemu.conf")
    limit=${limit##* }
    if ! (ulimit "-$2" $((limit + $3))) 2>/dev/null; then
        limit=$(($(ulimit "-H$2") - $3))
        say "QEMU gets $1 = $limit: this container may not raise its hard limit"
    fi
    echo "$1 = $limit"
}

# Arguments: the address to listen on, or nothing for loopback; the security driver.
write_configuration() {
    {
        cat "$here/libvirtd.conf"
        echo "listen_addr = \"${1:-127.0.0.1}\""
    } >"$root/etc/libvirt/libvirtd.conf"
    # The flag for processes is -u in bash and -p in dash.
    processes=p
    ! (ulimit -u) >/dev/null 2>&1 || processes=u
    {
        grep -Ev '^max_(files|processes) = ' "$here/qemu.conf"
        fit_limit max_files n 1
        fit_limit max_processes "$processes" 0
        echo "security_driver = \"$2\""
        # libvirt refuses loopback here, and no migration reaches a libvirtd that listens there.
        case $1 in '' | 127.* | ::1) ;; *) echo "migration_address = \"$1\"" ;; esac
    } >"$root/etc/libvirt/qemu.conf"
}

prepare_files() {
    mkdir -p "$root/etc/libvirt" "$root/etc/pki/CA" "$root/etc/pki/libvirt/private" "$pki"
    # mdevctl refuses to run without them, and the node's folder hides the image's.
    mkdir -p "$root/etc/mdevctl.d/scripts.d/callouts" "$root/etc/mdevctl.d/scripts.d/notifiers"
    cp "$here/virtlogd.conf" "$root/etc/libvirt"
    if [ -e "$here/ceph.conf" ]; then
        mkdir -p "$run/ceph"
        install -m 644 "$here/ceph.conf" "$run/ceph/new"
        mv -f "$run/ceph/new" "$run/ceph/ceph.conf"
    fi
    # As the source of a migration libvirtd is a client, and those paths are fixed.
    ln -sf "$pki/ca-cert.pem" "$root/etc/pki/CA/cacert.pem"
    ln -sf "$pki/client-cert.pem" "$root/etc/pki/libvirt/clientcert.pem"
    ln -sf "$pki/client-key.pem" "$root/etc/pki/libvirt/private/clientkey.pem"
    # So are those from which it reloads its certificate, whatever libvirtd.conf says.
    ln -sf "$pki/server-cert.pem" "$root/etc/pki/libvirt/servercert.pem"
    ln -sf "$pki/server-key.pem" "$root/etc/pki/libvirt/private/serverkey.pem"
}
