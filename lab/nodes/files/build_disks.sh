# Makes a tier C node's first two disks in /out, from this tree and from the images in /store.
set -eu
mkdir -p /opt/kubernetes /var/lib/containerd /tmp/root
cp /kubernetes/kubelet /opt/kubernetes
install /out/init /init
rm -f /etc/openvswitch/system-id.conf
systemctl enable iscsid
# What would only cost the emulator time.
systemctl mask --quiet timers.target getty.target e2scrub_reap lvm2-monitor systemd-pstore
# A plain bind mount shows the tree without what is mounted on it.
mount --bind / /tmp/root
mke2fs -q -t ext4 -O ^has_journal -E lazy_itable_init=0 -d /tmp/root /out/root.raw 6G &
mke2fs -q -t ext4 -O ^has_journal -E lazy_itable_init=0 -N 400000 -d /store /out/images.raw 6G
wait $!
