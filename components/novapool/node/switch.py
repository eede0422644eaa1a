"""Gives Nova a way to Open vSwitch's database, and proves it as Nova's user."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

from . import layout, neutron, oslo, ovsdb
from .child import Crash, as_nova
from .pod import Failure, NotYet, Pod, say

_SOCKET = "/run/openvswitch/db.sock"
_USUAL = (f"unix:{_SOCKET}", "tcp:127.0.0.1:6640")
# These two outlast a boot, after which the switch may not have started and Neutron may be down.
_USED = f"{layout.STATE}/novapool-used-switch"
_NOT_NEEDED = f"{layout.STATE}/novapool-needs-no-switch"
_TRACES = (_SOCKET, _USED, "/sys/class/net/ovs-system", "/sys/class/net/br-int")
_FRAGMENT = f"{layout.FRAGMENTS}/switch.conf"
_SECONDS = 300
_REMEDY = (
    "start Open vSwitch on this node, or set `network_agent.ovsdb` to where it listens, or to "
    "`none` if this host's ports do not use it"
)


def run(pod: Pod, endpoint: str | None, raw: bool, isolate: bool) -> None:
    """`raw` means that `nova_conf` gives Nova the endpoint; `isolate`, to decide `isolate_vif`."""
    pod.path(_FRAGMENT).unlink(missing_ok=True)
    if raw or not endpoint:
        endpoint = _find(pod, [endpoint] if endpoint else list(_USUAL))
    else:
        stated = endpoint
        pod.retry(lambda: _answering(pod, [stated]), _SECONDS)
    if not endpoint:
        say("this node has no Open vSwitch, and Neutron expects none")
        if not raw:
            pod.write(layout.NO_SWITCH, "\n".join(_in(pod, each) for each in _USUAL))
        return
    _remember(pod, _USED)
    door = _in(pod, endpoint)
    if endpoint.startswith("unix:") and not raw:
        door = _relay(pod, door)
    pod.retry(lambda: _prove(pod, door, endpoint, raw), _SECONDS)
    options: dict[str, object] = {} if raw else {"ovsdb_connection": door}
    if isolate and _is_ml2_ovs(door) and _spares_plugged_ports():
        options["isolate_vif"] = True
    pod.configure(_FRAGMENT, {"os_vif_ovs": options})
    pod.write(layout.SWITCH, door)
    isolated = ", and isolates new ports" if "isolate_vif" in options else ""
    say(f"Nova reaches Open vSwitch at {endpoint}{isolated}")


def _in(pod: Pod, endpoint: str) -> str:
    kind, _, place = endpoint.partition(":")
    return f"unix:{pod.path(place)}" if kind == "unix" else endpoint


def _answering(pod: Pod, endpoints: list[str]) -> str:
    faults = []
    for endpoint in endpoints:
        fault = ovsdb.fault(_in(pod, endpoint))
        if not fault:
            return endpoint
        faults.append(f"{endpoint}: {fault}")
    raise NotYet(f"Open vSwitch's database does not answer ({'; '.join(faults)}); {_REMEDY}")


def _find(pod: Pod, endpoints: list[str]) -> str | None:
    """The first that answers, or None on a host that needs no switch."""
    expected = False

    def look() -> str | None:
        nonlocal expected
        try:
            return _answering(pod, endpoints)
        except NotYet:
            expected = expected or any(pod.path(each).exists() for each in _TRACES) or _ask(pod)
            if expected:
                raise
        return None

    return pod.retry(look, _SECONDS)


def _ask(pod: Pod) -> bool:
    arguments, not_needed = pod.nova_arguments(), pod.path(_NOT_NEEDED)
    try:
        needed = as_nova(pod, lambda: neutron.expects_switch(arguments), oslo.SECONDS, "no answer")
    except Crash as crash:
        say(f"cannot ask Neutron whether this host needs Open vSwitch ({crash})")
        return False
    except NotYet as reason:
        if not_needed.exists():
            say(f"Neutron does not answer ({reason}), so its last answer stands")
            return False
        raise NotYet(
            f"this node shows no Open vSwitch, and Neutron cannot say whether it needs one "
            f"({reason}); wait for Neutron, or {_REMEDY}"
        ) from None
    if needed:
        not_needed.unlink(missing_ok=True)
    else:
        _remember(pod, _NOT_NEEDED)
    return needed


def _remember(pod: Pod, fact: str) -> None:
    with contextlib.suppress(OSError):  # A full disk must not stop the start.
        pod.path(fact).touch()


def _relay(pod: Pod, endpoint: str) -> str:
    """Returns the endpoint for Nova. The relay inherits no other descriptor, so not the lock."""
    path = pod.path(layout.SWITCH_RELAY)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        path.chmod(0o600)
        os.chown(path, pod.user.pw_uid, pod.user.pw_gid)
        listener.listen()
        arguments = [str(listener.fileno()), endpoint, str(os.getpid())]
        subprocess.Popen(
            [sys.executable, "-B", "-m", f"{__package__}.switch_relay", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    return f"unix:{path}"


def _prove(pod: Pod, door: str, endpoint: str, raw: bool) -> None:
    problem = f"Nova's user cannot get the schema of Open vSwitch's database at {endpoint}"
    if fault := as_nova(pod, lambda: ovsdb.fault(door), 30, problem):
        unset = "remove [os_vif_ovs] ovsdb_connection from `nova_conf`, and the pod finds a way"
        if raw and fault == "Permission denied":
            raise Failure(f"{problem}: {fault}; {unset}")
        raise NotYet(f"{problem}: {fault}; start Open vSwitch{f', or {unset}' if raw else ''}")


def _is_ml2_ovs(door: str) -> bool:
    """Only Neutron's Open vSwitch agent takes a port off the dead VLAN again."""
    for _, pairs in ovsdb.column(door, ovsdb.DATABASE, "external_ids"):
        if "ovn-remote" in dict(pairs):
            return False
    # That agent is br-int's controller, and patches br-int to its other bridges.
    return "tcp:127.0.0.1:6633" in ovsdb.column(door, "Controller", "target") or any(
        re.fullmatch(r"patch-tun|int-br.*", name) for name in ovsdb.column(door, "Port", "name")
    )


def _spares_plugged_ports() -> bool:
    """Nova plugs every port again when it starts. An older os-vif would cut running guests off."""
    package = importlib.util.find_spec("vif_plug_ovs")
    if not (package and package.origin):
        return False
    return "def _isolate_vif(" in Path(package.origin).with_name("ovs.py").read_text("utf-8")
