# Keeps the files of guests' VNC servers: this node's certificate, and the console proxy's CA.
# That CA is in no file that libvirtd, a migration or ssh reads.
# Argument: the seconds between two looks, or none to look once.
. "${0%/*}/pki.sh"
hosts=$pki pki=$run/vnc-pki name=server proxy=$root/novapool-trusted/ca.crt
mkdir -p "$pki"
command -v openssl >/dev/null || fail "libvirt.vnc_ca_config_map needs openssl in this image"

# Prints why a certificate cannot be the proxy's CA.
# QEMU starts no guest if its CA file holds one that is out of date, or is no CA.
objection_to_ca() {
    if ! text=$(openssl x509 -in "$1" -noout -text -purpose 2>&1); then
        echo "it is not PEM"
    elif ! echo "$text" | grep -q '^ *CA:TRUE' || ! echo "$text" | grep -q '^SSL client CA : Yes'
    then
        echo "it is not a CA for clients"
    elif ! is_trusted "$1" "$1" || ! openssl x509 -in "$1" -noout -checkend 300 >/dev/null; then
        echo "it is not valid yet, or no longer"
    elif is_trusted "$1" "$draft/hosts.crt"; then
        echo "libvirt trusts it too, so its certificates give root on every host"
    fi
}

is_trusted() {
    openssl verify -no-CApath -CAfile "$2" -partial_chain "$1" >/dev/null 2>&1
}

# Prints each certificate of the proxy's file to a file of its own.
split_proxy_file() {
    count=0
    tr -d '\r' <"$proxy" | while read -r line || [ -n "$line" ]; do
        [ "$line" != "-----BEGIN CERTIFICATE-----" ] || count=$((count + 1))
        [ "$count" = 0 ] || printf '%s\n' "$line" >>"$draft/$count.proxy"
    done
}

# QEMU checks its own certificate against the CA file, so the hosts' CA stays in there. Copies,
# not links: a guest must never find a new certificate beside the old CA.
refresh() {
    cp "$hosts/ca-cert.pem" "$draft/hosts.crt"
    cp "$draft/hosts.crt" "$draft/ca.crt"
    cp "$hosts/server-cert.pem" "$draft/tls.crt"
    cp "$hosts/server-key.pem" "$draft/tls.key"
    problem=$(objection "")
    if [ -n "$problem" ]; then
        echo "this node's certificate is of no use for consoles: $problem"
        return
    fi
    rm -f "$draft"/*.proxy
    [ ! -e "$proxy" ] || split_proxy_file
    for each in "$draft"/*.proxy; do
        if [ ! -e "$each" ]; then
            echo "the ConfigMap libvirt.vnc_ca_config_map is missing, or its ca.crt holds no CA"
        elif problem=$(objection_to_ca "$each") && [ -n "$problem" ]; then
            echo "left out certificate $(basename "$each" .proxy) of the proxy's ca.crt: $problem"
        else
            { echo && openssl x509 -in "$each"; } >>"$draft/ca.crt"
        fi
    done
    install_draft
}

seen= reported=
while :; do
    # With the minute, so that a CA is dropped before it expires.
    state=$(date +%H:%M && cat "$hosts"/*.pem "$proxy" 2>&1 | cksum)
    if [ "$state" != "$seen" ]; then
        seen=$state
        refresh >"$draft/problems"
        problems=$(cat "$draft/problems")
        [ "$problems" = "$reported" ] || say "${problems:-consoles trust all of ca.crt now}"
        reported=$problems
    fi
    [ $# -gt 0 ] || exit 0
    sleep "$1" &
    wait "$!"
done
