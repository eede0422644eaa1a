# Installs this node's certificate, and QEMU's, before libvirtd starts.
# Argument: required, optional or issued.
. "${0%/*}/pki.sh"

# libvirtd starts only with a certificate, and a host may run libvirt long before it runs Nova.
# No peer trusts this one, and it trusts no peer: the key that signed it is not kept.
draft_placeholder() (
    cd "$draft"
    printf '%s\n' '[req]' 'distinguished_name = req' '[ca]' 'basicConstraints = critical,CA:TRUE' \
        '[node]' 'basicConstraints = critical,CA:FALSE' >config
    new="req -config config -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    openssl $new -x509 -extensions ca -days 7300 -subj /CN=nobody -keyout ca.key -out ca.crt &&
        openssl $new -subj /CN=placeholder -keyout tls.key -out request &&
        openssl x509 -req -in request -CA ca.crt -CAkey ca.key -set_serial 2 -days 7300 \
            -extfile config -extensions node -out tls.crt
)

if ! locate; then
    problem="libvirt.certificates has no $missing for the node $NODE_NAME;"
    problem="$problem TLS needs ca.crt, and tls.crt with tls.key"
    problem="$problem or $NODE_NAME.crt with $NODE_NAME.key"
else
    copy_to_draft
    problem=$(objection "")
    problem=${problem:+$name.crt of the node $NODE_NAME is of no use: $problem}
fi

if [ -z "$problem" ]; then
    install_draft
    say "installed $name.crt"
elif [ "$1" = required ]; then
    fail "$problem"
elif [ "$1" = issued ] && [ ! -e "$pki/server-key.pem" ]; then
    answer=$(draft_placeholder 2>&1) || fail "cannot make a placeholder certificate: $answer"
    install_draft
    say "installed a placeholder, until this node's nova-compute pod has been issued a certificate"
fi
sh "$here/qemu_pki.sh"
