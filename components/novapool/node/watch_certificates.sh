# Installs a changed certificate if it is sound, and has the running libvirtd load it. Keeps
# QEMU's certificates in step with it, with the migration address and with the CAs.
# Arguments: `reload` if libvirtd serves TLS, else `install`; the seconds between two looks.
#
# QEMU needs no telling: it reads the files at the start of each migration.
. "${0%/*}/pki.sh"
mode=$1 unloaded=$run/pki.unloaded reported= seen= said=

differs() {
    [ "$(cat "$source/ca.crt" "$source/$name.crt" "$source/$name.key" 2>&1)" != \
        "$(cat "$pki/ca-cert.pem" "$pki/server-cert.pem" "$pki/server-key.pem" 2>&1)" ]
}

renew() {
    problem=$(objection "$(announced)")
    if [ -n "$problem" ]; then
        problem="the new $name.crt is not installed: $problem"
        return
    fi
    # First, so that a container that is killed in between leaves the reload to the next one.
    [ "$mode" != reload ] || : >"$unloaded"
    install_draft
    say "installed $name.crt"
}

reload() {
    if answer=$(timeout 60 virt-admin -c libvirtd:///system server-update-tls libvirtd 2>&1); then
        rm -f "$unloaded"
        say "libvirtd has loaded the certificate"
    else
        problem="libvirtd has not loaded the certificate: $answer"
    fi
}

follow_for_qemu() {
    # It changes every four minutes too, so that a CA is dropped in the five before it expires.
    state=$(echo $(($(date +%s) / 240)) && cat "$pki"/*.pem "$run/migration-address" \
        "$root/novapool-guest-ca/ca.crt" "$root/novapool-trusted/ca.crt" 2>&1 | cksum)
    [ "$state" != "$seen" ] || return 0
    seen=$state
    answer=$(sh "$here/qemu_pki.sh" 2>&1) || true
    [ -z "$answer" ] || [ "$answer" = "$said" ] || printf '%s\n' "$answer" >&2
    said=$answer
}

while :; do
    problem=
    if locate && differs && copy_to_draft; then
        renew
    fi
    follow_for_qemu
    if [ "$mode" = reload ] && [ -e "$unloaded" ]; then
        reload
    fi
    [ -z "$problem" ] || [ "$problem" = "$reported" ] || say "$problem"
    reported=$problem
    sleep "$2" &
    wait "$!"
done
