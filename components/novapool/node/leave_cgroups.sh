# Runs a command outside the pod's cgroups, in every hierarchy.
# Deleting a pod kills whatever is left in any one of its cgroups, and QEMU inherits libvirtd's.
. "${0%/*}/common.sh"
top=$root/sys/fs/cgroup
# An earlier daemon's scope lasts as long as any guest that is still in it.
scope=novapool-${1##*/}-$(date +%s)-$$.scope

is_in_scope() {
    grep -sqx $$ "$1/system.slice/$scope/cgroup.procs"
}

# Units stop in the reverse of their order, so the scope outlasts the shutdown of the guests.
enter_scope() {
    answer=$(on_node "$patience" busctl call org.freedesktop.systemd1 /org/freedesktop/systemd1 \
        org.freedesktop.systemd1.Manager StartTransientUnit 'ssa(sv)a(sa(sv))' "$scope" fail 7 \
        Description s "${1##*/} of novapool" PIDs au 1 $$ Slice s system.slice Delegate b true \
        TasksMax t 18446744073709551615 CollectMode s inactive-or-failed \
        Before as 1 novapool-guests.service 0 2>&1) || return
    answer="it did not move the process"
    ticks=$((patience * 5))
    until is_in_scope "$top" || is_in_scope "$top/systemd"; do
        ticks=$((ticks - 1))
        [ "$ticks" -gt 0 ] || return
        sleep 0.1
    done
}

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

if has_systemd && ! enter_scope "$1"; then
    say "systemd gave ${1##*/} no scope, so it gets a cgroup that systemd does not know: $answer"
fi
joined=
for hierarchy in "$top" "$top"/*; do
    if [ -L "$hierarchy" ] || [ ! -e "$hierarchy/cgroup.procs" ]; then
        continue
    fi
    # Of version 1's hierarchies, systemd manages only some.
    is_in_scope "$hierarchy" || join "$hierarchy" ||
        fail "cannot leave the pod's cgroup in $hierarchy; guests would die with it"
    joined=yes
    # Version 2 has one hierarchy, and the folders in it are cgroups.
    [ "$hierarchy" != "$top" ] || break
done
[ -n "$joined" ] || fail "found no cgroup hierarchy in $top; guests would die with the pod"
exec "$@"
