"""Checks that the node can attach iSCSI volumes, and use several paths, where the pool says so."""

from __future__ import annotations

import re
import subprocess

from .pod import NotYet, Pod

_NAME = "/etc/iscsi/initiatorname.iscsi"
_ISCSID = "@ISCSIADM_ABSTRACT_NAMESPACE"


def run(pod: Pod, iscsi: bool, multipath: bool) -> None:
    if iscsi:
        pod.retry(lambda: _iscsi(pod), 120)
    if multipath:
        remedy = "install multipath-tools and start multipathd there, or unset `volumes.multipath`"
        pod.retry(lambda: _try(pod, ["multipathd", "show", "status"], remedy), 120)


def _iscsi(pod: Pod) -> None:
    remedy = "install open-iscsi and start iscsid there, or unset `volumes.iscsi`"
    file = pod.path(_NAME)
    if not (file.exists() and re.search(r"^InitiatorName=\S", file.read_text(), re.MULTILINE)):
        raise NotYet(f"this node has no InitiatorName in {_NAME}; {remedy}")
    _try(pod, ["iscsiadm", "--version"], remedy)
    # systemd listens there for an iscsid that it starts on demand.
    if _ISCSID.encode() not in pod.path("/proc/net/unix").read_bytes():
        raise NotYet(f"iscsid does not listen on this node; {remedy}")


def _try(pod: Pod, command: list[str], remedy: str) -> None:
    problem = f"`{' '.join(command)}` fails on this node"
    try:
        result = subprocess.run(
            command,
            env={"PATH": pod.search_path()},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=30,
        )
    except subprocess.TimeoutExpired:
        raise NotYet(f"{problem} (no answer); {remedy}") from None
    # Some releases of multipathd's client succeed without a daemon.
    if result.returncode or "error receiving packet" in result.stdout:
        raise NotYet(f"{problem} ({result.stdout.strip() or 'no output'}); {remedy}")
