# Gives QEMU and swtpm accounts of their own in this container.
. "${0%/*}/common.sh"

# In front of the image's entries. libvirt takes a user's groups from the first entry with its
# uid, so whatever groups the image gave that uid do not count.
prepend() {
    others=$(grep -v "^${2%%:*}:" "$1") || true
    printf '%s\n' "$2" "$others" >"$1"
}

add_account() {
    prepend "$root/etc/passwd" "$1:x:$2:$2::/nonexistent:/bin/false"
    prepend "$root/etc/group" "$1:x:$2:"
}

add_account novapool-qemu "$qemu_id"
add_account novapool-swtpm "$swtpm_id"
# Some packages close these to all but Nova's group. libvirt gives QEMU each guest's own files.
for folder in "$root/var/lib/nova" "$root/var/lib/nova/instances"; do
    [ ! -d "$folder" ] || [ $((0$(stat -Lc %a "$folder") & 1)) = 1 ] || chmod o+x "$folder" ||
        say "QEMU cannot reach guests' disks; let others search $folder (chmod o+x)"
done
# swtpm_setup keeps the CA of its TPMs' certificates here.
mkdir -p "$root/var/lib/swtpm-localca"
chown -R "$swtpm_id:$swtpm_id" "$root/var/lib/swtpm-localca" ||
    say "guests with a TPM cannot start: swtpm cannot have /var/lib/swtpm-localca"
