# Installs this node's certificate for libvirtd and QEMU. Argument: required or optional.
#
# A guest reads these files when it migrates, long after the pod that started it has gone,
# so they live in the node's /run and not in a volume of the pod.
. "${0%/*}/common.sh"
source=$root/novapool-certificates

put() {
    install -m "$1" -g "$group" "$source/$2" "$pki/$3.new"
    mv -f "$pki/$3.new" "$pki/$3"
}

mkdir -p "$pki"
name=tls
if [ -e "$source/$NODE_NAME.crt" ] || [ -e "$source/$NODE_NAME.key" ]; then
    name=$NODE_NAME
fi
for file in ca.crt "$name.crt" "$name.key"; do
    if [ ! -s "$source/$file" ]; then
        [ "$1" = required ] || exit 0
        fail "libvirt.certificates has no $file for the node $NODE_NAME;" \
            "TLS needs ca.crt, and tls.crt with tls.key or $NODE_NAME.crt with $NODE_NAME.key"
    fi
done

put 644 ca.crt ca-cert.pem
for role in server client; do
    put 644 "$name.crt" "$role-cert.pem"
    put 640 "$name.key" "$role-key.pem"
done
say "installed $name.crt"
