#!/bin/sh
# Stands in for a host's power switch in the runbooks: `power off HOST` or `power on HOST`.
# The lab has no heartbeats, so this tells Kubernetes and Nova what they would notice.
set -eu
case $1 in
off) ready=Unknown service=--down ;;
on) ready=True service=--up ;;
*) echo "Say off or on, and then the host." >&2 && exit 2 ;;
esac
# Nova takes no host back before its nova-compute has cleared up after the evacuated guests.
[ "$1" = off ] || python3 - "$(dirname "$0")/../openstack/cell1.db" "$2" <<'END'
import sqlite3, sys
with sqlite3.connect(sys.argv[1], 30) as cell:
    cell.execute(
        "UPDATE migrations SET status = 'completed' WHERE status = 'done' AND source_compute = ?",
        sys.argv[2:],
    )
END
kubectl patch node "$2" --subresource=status \
    --patch "{\"status\": {\"conditions\": [{\"type\": \"Ready\", \"status\": \"$ready\"}]}}"
openstack --os-compute-api-version 2.11 compute service set $service "$2" nova-compute
