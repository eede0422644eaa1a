#!/bin/sh
# Boots a tier C node. Its disks: the root, the images, the seed, and one for a volume group.
set -eu
export PATH=/usr/sbin:/usr/bin
mount -t proc proc /proc
mountpoint -q /dev || mount -t devtmpfs devtmpfs /dev
until [ -b /dev/nvme0n4 ]; do
    sleep 0.2
done
mount /dev/nvme0n2 /var/lib/containerd

if [ ! -e /etc/lab ]; then
    tar -C / -xf /dev/nvme0n3 --no-overwrite-dir
    # The emulator is so slow at AES-GCM that no migration would end. The next choice is ChaCha20.
    for etc in /var/lib/containerd/*.overlayfs/snapshots/*/fs/etc; do
        mkdir -p "$etc/gnutls"
        printf '[overrides]\ntls-disabled-cipher = AES-256-GCM\n' >"$etc/gnutls/config"
    done
fi
exec /lib/systemd/systemd
