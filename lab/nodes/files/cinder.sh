# Runs all of Cinder. Arguments: the API's port, the backend, and the address for iSCSI.
set -eu
install -D cinder.conf /etc/cinder/cinder.conf
python3 -c 'import sqlite3; sqlite3.connect("cinder.db").execute("PRAGMA journal_mode=wal")'
cinder-manage db sync
[ "$2" != iscsi ] || tgtd --iscsi "portal=$3:3260"
for service in scheduler volume; do
    python3 -m lab.hosted.cinder_process $service &
done
exec python3 -m lab.hosted.api_process cinder "$1"
