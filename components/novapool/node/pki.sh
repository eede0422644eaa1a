# Shared by the scripts that install this node's certificates for libvirtd and QEMU.
#
# A guest reads the files when it migrates, long after the pod that started it has gone,
# so they live in the node's /run and not in a volume of the pod.
. "${0%/*}/common.sh"
command -v openssl >/dev/null || fail "the libvirt image needs openssl, to sign QEMU's certificate"
group=$(nova_id -g)
mkdir -p "$pki"
# In the node's /run as well, so that no copy of a key reaches a disk.
draft=$(mktemp -d "$run/draft.XXXXXX")
trap 'rm -rf "$draft"' EXIT
trap 'exit 0' TERM INT

# Sets $source and $name to where the node's files are, or $missing and fails.
locate() {
    source=$root/novapool-certificates name=tls
    if [ -e "$run/issued/tls.crt" ]; then
        source=$run/issued
    elif [ -e "$source/$NODE_NAME.crt" ] || [ -e "$source/$NODE_NAME.key" ]; then
        name=$NODE_NAME
    fi
    for missing in ca.crt "$name.crt" "$name.key"; do
        [ -s "$source/$missing" ] || return 1
    done
}

# The source may change at any moment, so it is this copy that is checked and installed.
copy_to_draft() {
    cp "$source/ca.crt" "$draft/ca.crt" &&
        cp "$source/$name.crt" "$draft/tls.crt" &&
        cp "$source/$name.key" "$draft/tls.key"
}

# Prints why a peer would refuse the draft. Argument: an address that it must cover, or nothing.
objection() {
    for check in "sslserver ${1:+-verify_ip $1}" sslclient; do
        # Like libvirt, this looks for intermediates in the CA's file alone.
        if ! verdict=$(openssl verify -no-CApath -CAfile "$draft/ca.crt" -partial_chain \
            -purpose $check "$draft/tls.crt" 2>&1); then
            verdict=$(echo "$verdict" | grep -m 1 ' lookup: ') || verdict="a file is not PEM"
            echo "${verdict#* lookup: }${1:+ (the migration address is $1)}"
            return
        fi
    done
    public=$(openssl pkey -in "$draft/tls.key" -passin pass: -pubout 2>/dev/null) || public=
    [ "$public" = "$(openssl x509 -in "$draft/tls.crt" -noout -pubkey)" ] ||
        echo "$name.key is not its key"
}

install_draft() {
    install -m 644 -g "$group" "$draft/ca.crt" "$draft/ca-cert.pem"
    for role in server client; do
        install -m 644 -g "$group" "$draft/tls.crt" "$draft/$role-cert.pem"
        install -m 640 -g "$group" "$draft/tls.key" "$draft/$role-key.pem"
    done
    mv -f "$draft"/*.pem "$pki"
}
