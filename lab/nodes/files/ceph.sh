# Runs a one-node Ceph with the RBD pool vms. Arguments: its address and its fsid.
# It writes the key of client.nova to /out/key once the pool takes writes.
set -eu
address=$1 fsid=$2
mkdir -p /run/ceph
cat >/etc/ceph/ceph.conf <<END
[global]
fsid = $fsid
mon_host = $address
public_addr = $address
auth_allow_insecure_global_id_reclaim = false
osd_pool_default_size = 1
osd_pool_default_pg_autoscale_mode = off
mon_data_avail_crit = 0
mgr_initial_modules =
osd_objectstore = bluestore
bluestore_block_create = true
bluestore_block_size = 8G
osd_data = /out/osd
osd_memory_target = 1G
END

keyring=/etc/ceph/ceph.client.admin.keyring
ceph-authtool --create-keyring $keyring --gen-key -n client.admin \
    --cap mon 'allow *' --cap mgr 'allow *' --cap osd 'allow *'
ceph-authtool --create-keyring /tmp/mon.keyring --gen-key -n mon. --import-keyring $keyring
ceph-mon --mkfs -i a --keyring /tmp/mon.keyring
ceph-mon -f -i a &

mkdir -p /var/lib/ceph/mgr/ceph-a /out/osd
ceph auth get-or-create mgr.a mon 'profile mgr' osd 'allow *' -o /var/lib/ceph/mgr/ceph-a/keyring
ceph-mgr -f -i a &

osd=$(cat /proc/sys/kernel/random/uuid)
ceph osd new "$osd"
ceph auth get-or-create osd.0 mon 'profile osd' mgr 'profile osd' osd 'allow *' -o /out/osd/keyring
ceph-osd -i 0 --mkfs --osd-uuid "$osd"
ceph-osd -f -i 0 &

ceph osd pool create vms 8
rbd pool init vms
ceph auth get-or-create-key client.nova \
    mon 'profile rbd' mgr 'profile rbd pool=vms' osd 'profile rbd pool=vms' >/out/key.new
# Nova asks for the pool's size when it starts, and only the manager can tell it.
until ceph df | grep -q '^vms'; do
    sleep 1
done
mv /out/key.new /out/key
wait
