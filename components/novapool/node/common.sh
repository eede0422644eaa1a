# Shared by the libvirt pod's scripts. They are POSIX sh because the image may lack Python.
set -eu
umask 022
root=${NOVAPOOL_ROOT:-}
user=${NOVAPOOL_USER:-nova}
run=$root/run/novapool
pki=$run/pki

say() {
    printf 'novapool: %s\n' "$*" >&2
}

fail() {
    say "$*"
    printf '%s\n' "$*" >"$root/termination-log"
    exit 1
}

group=$(id -g "$user") || fail "the image has no user $user for QEMU to run as"
