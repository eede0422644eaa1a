"""Gives a host that Nova does not know yet a disabled service, before nova-compute starts.

Nova would create an enabled one, and a first guest would lock the host out of its zone.
"""

from __future__ import annotations

import contextlib
import importlib
from typing import Any

from . import conductor, layout, virt
from .pod import Pod, say

JOINING = "novapool up: enabled again by the `pulumi up` that puts it in its zone and pool"


def run(pod: Pod) -> None:
    if not pod.path(layout.REGISTERS).read_text():
        return
    # With guests and no service, Nova takes the cell to be the wrong one, and must get to say so.
    with virt.connect(pod, "cannot list libvirt's guests") as connection:
        if connection.listAllDomains():
            return
    if conductor.ask(pod, "this host's service", _enrol):
        say("this host is new to Nova; it is disabled until `pulumi up` has put it in its zone")


def _enrol(objects: Any, context: Any, host: str) -> bool:
    if objects.Service.get_by_host_and_binary(context, host, conductor.BINARY):
        return False
    # From 2023.1, a nova-compute that finds its service expects its compute_id too.
    with contextlib.suppress(ModuleNotFoundError):
        importlib.import_module("nova.virt.node").get_local_node_uuid()
    fields = {"host": host, "binary": conductor.BINARY, "topic": "compute", "report_count": 0}
    objects.Service(context, **fields, disabled=True, disabled_reason=JOINING).create()
    return True
