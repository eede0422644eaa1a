# Keeps QEMU's certificates: one for migrations and one for VNC.
#
# Their keys are QEMU's own, signed with the fleet's CA for guests, which no libvirtd and no ssh
# trusts. The console proxy's CA, in turn, is in no file that libvirtd, a migration or ssh reads.
. "${0%/*}/pki.sh"
migration=$run/qemu-pki vnc=$run/vnc-pki name=server
authority=$root/novapool-guest-ca proxy=$root/novapool-trusted/ca.crt
address=$(announced)
owner=$(nova_id -u)
mkdir -p "$migration" "$vnc" "$draft/migration" "$draft/vnc"
cd "$draft"

# Arguments: the new files' name, a section of the configuration, and the signer's files' name.
sign() {
    openssl req -config config -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
        -subj "/CN=novapool $2" -keyout "$1.key" -out request &&
        openssl x509 -req -in request -CA "$3.crt" -CAkey "$3.key" -days 7300 \
            -set_serial "0x$(openssl rand -hex 16)" -extfile config -extensions "$2" -out "$1.crt"
}

# A VNC server must trust its own certificate's signer. Were that the CA for guests, every QEMU
# could open every console of the fleet, so each node has a signer for it, whose key is not kept.
sign_all() {
    ids='subjectKeyIdentifier = hash
authorityKeyIdentifier = keyid'
    leaf="basicConstraints = critical,CA:FALSE
subjectAltName = DNS:$NODE_NAME${address:+,IP:$address}"
    printf '%s\n' '[req]' 'distinguished_name = req' \
        '[guests]' "$ids" "$leaf" 'extendedKeyUsage = serverAuth,clientAuth' \
        '[console]' "$ids" "$leaf" 'extendedKeyUsage = serverAuth' \
        '[consoles]' "$ids" 'basicConstraints = critical,CA:TRUE,pathlen:0' \
        'keyUsage = critical,keyCertSign' >config
    cp "$authority/ca.crt" "$authority/ca.key" . &&
        sign tls guests ca && sign signer consoles ca && sign console console signer
}

# Fetches the certificate in a folder, and sets $problem. Arguments: the folder, and an address.
take() {
    problem="its files are missing"
    cp "$1/ca-cert.pem" ca.crt 2>/dev/null && cp "$1/server-cert.pem" tls.crt &&
        cp "$1/server-key.pem" tls.key && problem=$(objection "$2") && [ -z "$problem" ]
}

# Arguments: a folder of the draft, a role, and the name of the certificate's and key's files.
draft_role() {
    cp "$3.crt" "$1/$2-cert.pem"
    cp "$3.key" "$1/$2-key.pem"
}

draft_migration() {
    cp ca.crt migration/ca-cert.pem
    draft_role migration server tls
    draft_role migration client tls
    echo "$1" >migration/signed-for
}

# Prints all that a pair of certificates depends on. Argument: the folder with that for VNC.
purpose() {
    echo "$NODE_NAME $address"
    cat "$authority/ca.crt" "$1/server-cert.pem" "$1/signer.pem" | cksum
}

draft_own() {
    if [ "$(purpose "$vnc" 2>&1)" = "$(cat "$migration/signed-for" 2>&1)" ] &&
        take "$migration" "$address" &&
        openssl x509 -in tls.crt -noout -checkend 31536000 >/dev/null; then
        cp "$vnc/signer.pem" vnc/ca-cert.pem
        return
    fi
    problem=$(sign_all 2>&1) && problem=$(objection "$address") && [ -z "$problem" ] ||
        fail "cannot sign QEMU's certificate with the Secret $guest_ca; check this node's clock," \
            "or delete that Secret and run pulumi up: $problem"
    cat signer.crt >>console.crt
    draft_role vnc server console
    cp signer.crt vnc/signer.pem
    cp signer.crt vnc/ca-cert.pem
    draft_migration "$(purpose vnc)"
    say "signed QEMU's certificate for $NODE_NAME${address:+ and $address}"
}

draft_nodes() {
    draft_migration node
    draft_role vnc server tls
    cp ca.crt vnc/ca-cert.pem
}

is_trusted() {
    openssl verify -no-CApath -CAfile "$2" -partial_chain "$1" >/dev/null 2>&1
}

# Prints why VNC cannot trust a certificate as a CA.
# QEMU starts no guest if its CA file holds one that is out of date, or is no CA.
objection_to_ca() {
    if ! text=$(openssl x509 -in "$1" -noout -text -purpose 2>&1); then
        echo "it is not PEM"
    elif ! echo "$text" | grep -q '^ *CA:TRUE' || ! echo "$text" | grep -q '^SSL client CA : Yes'
    then
        echo "it is not a CA for clients"
    elif ! is_trusted "$1" "$1" || ! openssl x509 -in "$1" -noout -checkend 300 >/dev/null; then
        echo "it is not valid yet, or no longer"
    elif [ "${1##*.}" = proxy ] && is_trusted "$1" "$pki/ca-cert.pem"; then
        echo "libvirt trusts it too, so its certificates give root on every host"
    fi
}

# Adds a file's fit certificates to those that VNC trusts. Arguments: whose they are, and the file.
trust() {
    count=0
    tr -d '\r' <"$2" | while read -r line || [ -n "$line" ]; do
        [ "$line" != "-----BEGIN CERTIFICATE-----" ] || count=$((count + 1))
        [ "$count" = 0 ] || printf '%s\n' "$line" >>"$count.$1"
    done
    for each in *."$1"; do
        [ -e "$each" ] || return
        if problem=$(objection_to_ca "$each") && [ -n "$problem" ]; then
            say "consoles left out certificate ${each%.*} of the $1 CA file: $problem"
        else
            { echo && openssl x509 -in "$each"; } >>vnc/ca-cert.pem
        fi
    done
}

# QEMU reads through its group, and may change nothing. Nova's user owns the files, because the
# guests that run as that user must migrate too. Arguments: a folder of the draft, and its place.
install_folder() {
    for each in "$1"/*; do
        [ -e "$each" ] || return 0
        case $each in *-key.pem) chmod 440 "$each" ;; *) chmod 444 "$each" ;; esac
    done
    chown "$owner:$qemu_id" "$1"/*
    mv -f "$1"/* "$2"
}

if [ "$qemu_certificate" = node ] && take "$pki" ""; then
    draft_nodes
else
    # No guest starts without a certificate for its console, and the node's may be optional.
    [ "$qemu_certificate" = own ] || say "QEMU cannot have this node's certificate: $problem"
    draft_own
    [ ! -e "$pki/ca-cert.pem" ] || trust hosts "$pki/ca-cert.pem" || true
fi
if [ "$proxy_ca" = yes ] && ! { [ -e "$proxy" ] && trust proxy "$proxy"; }; then
    say "the ConfigMap libvirt.vnc_ca_config_map is missing, or its ca.crt holds no CA"
fi
install_folder vnc "$vnc"
install_folder migration "$migration"
