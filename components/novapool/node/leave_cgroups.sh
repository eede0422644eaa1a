# Runs a command outside the pod's cgroups, in every hierarchy.
# Deleting a pod kills whatever is left in any one of its cgroups, and QEMU inherits libvirtd's.
. "${0%/*}/common.sh"
top=$root/sys/fs/cgroup

join() {
    cgroup=$1/novapool-libvirt
    mkdir -p "$cgroup" || return
    # A version 1 cpuset takes no process until it has CPUs and memory nodes.
    if [ ! -e "$1/cgroup.controllers" ] && [ -e "$1/cpuset.cpus" ]; then
        cat "$1/cpuset.cpus" >"$cgroup/cpuset.cpus" || return
        cat "$1/cpuset.mems" >"$cgroup/cpuset.mems" || return
    fi
    echo $$ >"$cgroup/cgroup.procs"
}

joined=
for hierarchy in "$top" "$top"/*; do
    if [ -L "$hierarchy" ] || [ ! -e "$hierarchy/cgroup.procs" ]; then
        continue
    fi
    join "$hierarchy" || fail "cannot leave the pod's cgroup in $hierarchy; guests would die with it"
    joined=yes
    # Version 2 has one hierarchy, and the folders in it are cgroups.
    [ "$hierarchy" != "$top" ] || break
done
[ -n "$joined" ] || fail "found no cgroup hierarchy in $top; guests would die with the pod"
exec "$@"
