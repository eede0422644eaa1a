# Installs a changed certificate if it is sound, and has the running libvirtd load it.
# Arguments: `reload` if libvirtd serves TLS, else `install`; the seconds between two looks.
#
# QEMU needs no telling: it reads the files at the start of each migration.
. "${0%/*}/pki.sh"
mode=$1 unloaded=$run/pki.unloaded reported=

differs() {
    [ "$(cat "$source/ca.crt" "$source/$name.crt" "$source/$name.key" 2>&1)" != \
        "$(cat "$pki/ca-cert.pem" "$pki/server-cert.pem" "$pki/server-key.pem" 2>&1)" ]
}

renew() {
    if command -v openssl >/dev/null; then
        problem=$(objection "$(cat "$run/migration-address" 2>/dev/null)")
    else
        problem="the image has no openssl to check it with; replace this pod to install it"
    fi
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

while :; do
    problem=
    if locate && differs && copy_to_draft; then
        renew
    fi
    if [ "$mode" = reload ] && [ -e "$unloaded" ]; then
        reload
    fi
    [ -z "$problem" ] || [ "$problem" = "$reported" ] || say "$problem"
    reported=$problem
    sleep "$2" &
    wait "$!"
done
