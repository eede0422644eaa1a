# Has the node's systemd shut the guests down when the node goes down.
# Everything lies in the node's /run: by then the pod and its volumes may be gone.
. "${0%/*}/common.sh"
units=$root/run/systemd/system

if ! has_systemd; then
    say "this node has no systemd; stop or drain its guests before it goes down"
    exit 0
fi

# Replaces a file in one step, and sets $changed. Arguments: a file of the pod, and a folder.
place() {
    [ "$(cat "$here/$1")" != "$(cat "$2/$1" 2>&1)" ] || return 0
    mkdir -p "$2"
    install -m 644 "$here/$1" "$2/.$1.new"
    mv -f "$2/.$1.new" "$2/$1"
    changed=yes
}

# A reload of a busy node is slow, so it is asked for only until one has worked.
start_unit() {
    if [ -e "$run/units.unloaded" ]; then
        on_node 90 systemctl daemon-reload || return
        rm "$run/units.unloaded"
    fi
    on_node 30 systemctl start --no-block novapool-guests.service
}

for file in settings common.sh processes.sh shutdown_guests.sh; do
    place "$file" "$run/shutdown"
done
changed=
place virt-guest-shutdown.target "$units"
place novapool-guests.service "$units"
# The switch and the storage may run in pods, so every container's scope outlasts the guests.
for runtime in cri-containerd crio docker; do
    place novapool-guests.conf "$units/$runtime-.scope.d"
done
[ -z "$changed" ] || : >"$run/units.unloaded"
answer=$(start_unit 2>&1) ||
    say "a reboot will cut the guests' power, as novapool-guests.service does not start: $answer"

if ! on_node 30 busctl call org.freedesktop.DBus /org/freedesktop/DBus org.freedesktop.DBus \
    ListActivatableNames 2>&1 | grep -q '"org.freedesktop.machine1"'; then
    say "this node has no systemd-machined, so libvirt makes guests' cgroups behind systemd's" \
        "back; install the package systemd-container"
fi
