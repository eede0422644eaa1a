# Runs a one-node Ceph with the RBD pools vms and volumes. Arguments: its address and its fsid.
# The folder ceph gets the keys of nova and cinder, and the file ready once the pools take writes.
set -eu
address=$1 fsid=$2
mkdir -p /run/ceph ceph
cd ceph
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
osd_data = /lab/ceph/osd
osd_memory_target = 1G
END

keyring=/etc/ceph/ceph.client.admin.keyring
ceph-authtool --create-keyring $keyring --gen-key -n client.admin \
    --cap mon 'allow *' --cap mgr 'allow *' --cap osd 'allow *'
ceph-authtool --create-keyring /tmp/mon.keyring --gen-key -n mon. --import-keyring $keyring
ceph-mon --mkfs -i a --keyring /tmp/mon.keyring
ceph-mon -f -i a &

mkdir -p /var/lib/ceph/mgr/ceph-a /lab/ceph/osd
ceph auth get-or-create mgr.a mon 'profile mgr' osd 'allow *' -o /var/lib/ceph/mgr/ceph-a/keyring
ceph-mgr -f -i a &

osd=$(cat /proc/sys/kernel/random/uuid)
ceph osd new "$osd"
ceph auth get-or-create osd.0 mon 'profile osd' mgr 'profile osd' osd 'allow *' -o /lab/ceph/osd/keyring
ceph-osd -i 0 --mkfs --osd-uuid "$osd"
ceph-osd -f -i 0 &

printf '[global]\nmon_host = %s\nkeyring = %s/cinder.keyring\n' "$address" "$PWD" >ceph.conf
for each in nova:vms cinder:volumes; do
    user=${each%:*} pool=${each#*:}
    ceph osd pool create "$pool" 8
    rbd pool init "$pool"
    ceph auth get-or-create "client.$user" -o "$user.keyring" \
        mon 'profile rbd' mgr "profile rbd pool=$pool" osd "profile rbd pool=$pool"
    ceph-authtool --print-key -n "client.$user" "$user.keyring" | tr -d '\n' >"$user.key"
done
# Nova and Cinder ask for a pool's size when they start, and only the manager can tell it.
until ceph df | grep -q '^volumes'; do
    sleep 1
done
touch ready
wait
