# Shared by the libvirt pod's scripts. They are POSIX sh because the image may lack Python.
set -eu
umask 022
here=${0%/*}
root=${NOVAPOOL_ROOT:-}
nova=${NOVAPOOL_USER:-nova}
patience=${NOVAPOOL_PATIENCE:-30}
run=$root/run/novapool
pki=$run/pki
. "$here/settings"
qemu_id=${NOVAPOOL_QEMU_ID:-$qemu_id} swtpm_id=${NOVAPOOL_SWTPM_ID:-$swtpm_id}
node_path=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

say() {
    printf 'novapool: %s\n' "$*" >&2
}

fail() {
    say "$*"
    printf '%s\n' "$*" >"$root/termination-log"
    exit 1
}

# Argument: -u or -g.
nova_id() {
    id "$1" "$nova" || fail "the image has no user $nova, whose group may use libvirt's socket"
}

# Prints the migration address that this node's nova-compute pod has announced, or nothing.
announced() {
    grep -sxE -m 1 '[0-9a-f.:]+' "$run/migration-address" || true
}

# Runs a program of the node. Arguments: the seconds that it may take, and the command.
on_node() (
    seconds=$1
    shift
    timeout "$seconds" nsenter --target 1 --mount --root -- /usr/bin/env "PATH=$node_path" "$@"
)

has_systemd() {
    [ -d "$root/run/systemd/system" ]
}
