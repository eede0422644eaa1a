# Makes a tier C node's first two disks in /out, from this tree and from the images in /store.
set -eu
mkdir -p /opt/kubernetes /var/lib/containerd /tmp/root
cp /kubernetes/kubelet /opt/kubernetes
install /out/init /init
# A plain bind mount shows the tree without what is mounted on it.
mount --bind / /tmp/root
mke2fs -q -t ext4 -O ^has_journal -E lazy_itable_init=0 -d /tmp/root /out/root.raw 6G &
mke2fs -q -t ext4 -O ^has_journal -E lazy_itable_init=0 -d /store /out/images.raw 4G
wait $!
