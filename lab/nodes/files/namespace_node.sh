# Starts a tier B node in its sandbox. Arguments: the cgroup version 1 hierarchies.
set -eu
cp -r /seed/. /

# The kubelet sees only the cgroup that it starts in. Version 2 stays unmounted.
mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
for hierarchy; do
    folder=/sys/fs/cgroup/${hierarchy#name=}
    mkdir "$folder"
    case $hierarchy in
    name=*) hierarchy=none,$hierarchy ;;
    *,*) for each in $(echo "$hierarchy" | tr , ' '); do ln -s "$hierarchy" "${folder%/*}/$each"; done ;;
    esac
    mount -t cgroup -o "$hierarchy" cgroup "$folder"
done

# The kubelet would set these for the whole machine, and read the machine's boot id and kernel log.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000 \
    "kernel/random/boot_id=$(cat /proc/sys/kernel/random/uuid)"; do
    file=$(mktemp)
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
done
mkfifo /dev/kmsg
exec 9<>/dev/kmsg

until ip link show eth3 >/dev/null 2>&1; do
    sleep 0.1
done
hostname -F /etc/hostname
ip -batch /etc/lab/links
mount --make-rshared /
sh /etc/lab/shell &

mkdir -p /run/openvswitch /run/ovn /var/log/openvswitch
[ -e /etc/openvswitch/conf.db ] || ovsdb-tool create /etc/openvswitch/conf.db
ovsdb-server --pidfile --detach --log-file --remote=punix:/run/openvswitch/db.sock \
    --remote=db:Open_vSwitch,Open_vSwitch,manager_options
ovs-vsctl --no-wait init
ovs-vswitchd --pidfile --detach --log-file
sh /etc/lab/switch netdev
ovn-controller --pidfile --detach --log-file=/var/log/openvswitch/ovn-controller.log

# Containers get 1,024 open files, and may ask for more, as under containerd 2.
ctr oci spec | sed "s/\"hard\": 1024/\"hard\": $(ulimit -Hn)/" >/etc/containerd/base.json
containerd --log-level warn &
until [ -S /run/containerd/containerd.sock ]; do
    sleep 0.2
done
# This shell is pid 1, and reaps orphans such as QEMU.
sh /etc/lab/kubelet &
wait $!
