# Runs a command on a writable overlay of a tree. Needs new mount and PID namespaces.
# Arguments: its layers, a folder for the changes, SOURCE:TARGET for each bind mount, --, the command.
set -eu
umask 022
tree=$1 scratch=$2
shift 2
root=$scratch/root
mkdir -p "$scratch/upper" "$scratch/work" "$root"
# With whole files and folders only, the changes can serve as a layer of an image.
options=lowerdir=$tree,upperdir=$scratch/upper,workdir=$scratch/work,metacopy=off,redirect_dir=off
mount -t overlay -o "$options" overlay "$root"
while [ "$1" != -- ]; do
    mkdir -p "${1%:*}" "$root${1##*:}"
    mount --bind "${1%:*}" "$root${1##*:}"
    shift
done
shift

cd "$root"
mount -t proc proc proc
mount -t sysfs -o ro sysfs sys
mount -t tmpfs -o mode=755 tmpfs run
# A privileged pod gets every device that it finds here, so there are no disks.
mount -t tmpfs -o mode=755 tmpfs dev
mkdir dev/net dev/pts dev/shm
for device in null:1:3 zero:1:5 full:1:7 random:1:8 urandom:1:9 tty:5:0 net/tun:10:200; do
    numbers=${device#*:}
    mknod -m 666 "dev/${device%%:*}" c "${numbers%:*}" "${numbers#*:}"
done
mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts dev/pts
mount -t tmpfs tmpfs dev/shm
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr

pivot_root . mnt
hash -r
umount -l /mnt
exec "$@"
