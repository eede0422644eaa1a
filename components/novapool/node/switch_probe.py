"""The probes of Nova's way to Open vSwitch."""

from __future__ import annotations

from . import layout, ovsdb
from .pod import Failure, Pod


def run(pod: Pod, probe: str) -> None:
    tried = pod.path(layout.NO_SWITCH)
    # As on a new node, where the switch runs in a pod and Neutron shows Nova's user no agents.
    if tried.exists() and not all(map(ovsdb.fault, tried.read_text().splitlines())):
        raise Failure("Open vSwitch has started after Nova; a restart connects the two")
    noted = pod.path(layout.SWITCH)
    if not noted.exists():
        return
    door = noted.read_text()
    if door == f"unix:{pod.path(layout.SWITCH_RELAY)}":
        try:
            ovsdb.dial(door).close()
        except OSError:
            raise Failure("the relay to Open vSwitch has ended; a restart starts another") from None
    # A restart of Nova would not bring the switch back.
    if probe == "ready" and (fault := ovsdb.fault(door)):
        raise Failure(f"Open vSwitch's database does not answer ({fault}); start it on this node")
