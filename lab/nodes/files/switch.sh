# Joins this node's Open vSwitch to OVN. Its database keeps its one door, root's socket.
# Arguments: the kind of datapath, the interface, its address, the network's name, OVN's database.
set -eu
ovs-vsctl --may-exist add-br br-ex -- set bridge br-ex datapath_type="$1" \
    -- --may-exist add-port br-ex "$2" \
    -- set open_vswitch . external_ids:system-id="$(sed -E 's/(.{8})(.{4})(.{4})(.{4})/\1-\2-\3-\4-/' /etc/machine-id)" \
    external_ids:hostname="$(cat /etc/hostname)" external_ids:ovn-remote="$5" \
    external_ids:ovn-encap-type=geneve external_ids:ovn-encap-ip="$3" \
    external_ids:ovn-bridge-datapath-type="$1" external_ids:ovn-bridge-mappings="$4:br-ex"
ip address add "$3/24" dev br-ex
ip link set br-ex up

# The userspace switch rewrites a new port's flags, and so can undo libvirt's raising of it.
if [ "$1" = netdev ]; then
    while sleep 2; do
        ip -br link | sed -n 's/^\(tap[^ ]*\) *DOWN .*PROMISC>.*/link set \1 up/p' |
            ip -force -batch - || true
    done </dev/null >/dev/null 2>&1 &
fi
