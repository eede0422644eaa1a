# Runs OVN's two databases and ovn-northd. Argument: their address.
set -eu
mkdir -p /run/ovn /run/openvswitch
for each in nb:6641 sb:6642; do
    ovsdb-tool create "/tmp/${each%:*}.db" "/usr/share/ovn/ovn-${each%:*}.ovsschema"
    ovsdb-server --detach --no-chdir -vconsole:warn --remote="ptcp:${each#*:}:$1" "/tmp/${each%:*}.db"
done
ovn-nbctl --db="tcp:$1:6641" init
touch ovn.ready
exec ovn-northd -vconsole:warn --ovnnb-db="tcp:$1:6641" --ovnsb-db="tcp:$1:6642"
