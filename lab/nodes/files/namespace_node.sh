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

# The kubelet would set these for the whole machine, and read the machine's kernel log.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp)
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
done
mkfifo /dev/kmsg
exec 9<>/dev/kmsg

until ip link show eth2 >/dev/null 2>&1; do
    sleep 0.1
done
exec sh /etc/lab/node.sh
