# Installs these Debian packages, and starts none of their services.
set -eu
mount --bind /srv/resolv.conf /etc/resolv.conf
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d
mount -t tmpfs tmpfs /var/cache/apt
export DEBIAN_FRONTEND=noninteractive INITRD=No
# The lists of an older layer may name versions that the mirror has dropped.
apt-get install -y --no-install-recommends "$@" ||
    { apt-get update && apt-get install -y --no-install-recommends "$@"; }
rm /usr/sbin/policy-rc.d
