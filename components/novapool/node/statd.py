"""Makes mount.nfs start the node's rpc.statd for NFSv3. One in the pod would die with the pod."""

from __future__ import annotations

from .pod import Pod

# If this fails, mount.nfs says that rpc.statd is not running.
_STARTER = """#!/bin/sh
PATH=/usr/sbin:/usr/bin:/sbin:/bin
exec nsenter --target 1 --mount -- /usr/bin/env systemctl start rpc-statd.service
"""


def run(pod: Pod) -> None:
    for starter in ("/usr/sbin/start-statd", "/sbin/start-statd"):
        if pod.path(starter).exists():
            pod.write(starter, _STARTER, 0o755)
