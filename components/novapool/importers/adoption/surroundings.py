"""What a running pod shows of its node's networks, its switch, its DNS and its Ceph."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from novapool.fleet.settings import Settings
from novapool.importers.adoption.options import Stated
from novapool.readback.carry import OVSDB, STORAGE_ADDRESS, ceph_options, put
from novapool.readback.conf import read_ini, read_libvirt_conf
from novapool.readback.objects import FoundWorkload

# The start scripts of OpenStack-Helm and its offspring hold each as NAME_interface or
# NAME_network_cidr. The last gives `my_ip`, which is what Cinder is told.
_INTERFACES = {
    "migration": "live_migration_interface",
    "client": "console_interface",
    "hypervisor": "volumes.interface",
}
_ADDRESSES = {
    "console_interface": [
        ("vnc", "server_proxyclient_address"),
        ("spice", "server_proxyclient_address"),
        ("serial_console", "proxyclient_address"),
    ],
    "volumes.interface": [STORAGE_ADDRESS, ("DEFAULT", "my_ip")],
}
_CLUSTER = ("fsid", "mon_host", "mon host")
_PLAIN_NAME = re.compile(r"[a-z][a-z0-9_ -]*")


def networks(workload: FoundWorkload, stated: Stated, notes: list[str]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    assigned = _assignments(workload)
    for name, key in _INTERFACES.items():
        # 0/0 is their fallback, the default route.
        given = assigned[f"{name}_interface"] - {""} or assigned[f"{name}_network_cidr"] - {
            "",
            "0/0",
        }
        if key == "volumes.interface" and _is_address(stated.get(STORAGE_ADDRESS)):
            given = set()  # It beats `my_ip`.
        if len(given) > 1:
            notes.append(f"set `{key}`: its start scripts name several interfaces for that")
        elif given and (why := put(settings, Settings, key, min(given))):
            notes.append(f"not carried over: {name}_interface of its start script: {why}")
        elif not given and any(_is_address(stated.get(at)) for at in _ADDRESSES.get(key, ())):
            notes.append(f"set `{key}`: its nova.conf gives one host's address, and no interface")
        elif not given and assigned[f"{name}_interface"]:
            notes.append(f"see to `{key}`: its start script names no interface for that")
    if settings.get("console_interface") == settings.get("live_migration_interface"):
        settings.pop("console_interface", None)

    if any(section == "os_vif_contrail_vrouter" for section, _ in stated):
        put(settings, Settings, "network_agent.ovsdb", "none")
    elif OVSDB in stated and (why := put(settings, Settings, "network_agent.ovsdb", stated[OVSDB])):
        notes.append(f"not carried over: [{OVSDB[0]}] {OVSDB[1]}: {why}")
    return settings


def dns_policy(workload: FoundWorkload, model: type[BaseModel], notes: list[str]) -> dict[str, Any]:
    """The `pod` key of a pool or of `libvirt`."""
    settings: dict[str, Any] = {}
    policy = workload.pod.get("dnsPolicy")
    if policy == "ClusterFirst":  # On the host's network the kubelet takes it for `Default`.
        policy = "Default" if workload.pod.get("hostNetwork") else "ClusterFirstWithHostNet"
    if policy and (why := put(settings, model, "pod.dns_policy", policy)):
        notes.append(f"not carried over: its dnsPolicy: {why}")
    if workload.pod.get("dnsConfig"):
        notes.append("not carried over: its dnsConfig")
    return settings


def ceph_conf(text: str, notes: list[str]) -> dict[str, Any]:
    """The `ceph_conf` key of a pool or of `libvirt`. The cluster's own address has other keys."""
    # Unlike oslo.config, Ceph allows indentation, and comments after a value.
    options, _ = read_ini(
        "\n".join(re.split(r"\s[#;]", each)[0].strip() for each in text.split("\n"))
    )
    # A stray line of a key can read as a name.
    stray = {
        p for p, value in options.items() if not (_PLAIN_NAME.fullmatch(p[1]) and value.strip("="))
    }
    kept, left = ceph_options(
        {p: value for p, value in options.items() if p not in stray and p[1] not in _CLUSTER}
    )
    names = {f"[{section}] {name}": why for (section, name), why in left.items()}
    names |= {f"[{section}] (a stray line)": "is no option with a value" for section, _ in stray}
    notes += left_out("ceph.conf", names)
    return {"ceph_conf": kept} if kept else {}


def left_out(file: str, reasons: Mapping[str, str]) -> Iterator[str]:
    names = defaultdict(list)
    for name, why in sorted(reasons.items()):
        names[why].append(name)
    return (f"not carried over from {file}: {', '.join(n)}: {why}" for why, n in names.items())


def _assignments(workload: FoundWorkload) -> dict[str, set[str]]:
    """The plain values that its scripts give to variables, which are spelt as libvirt's options."""
    found = defaultdict(set)
    for file in workload.files:
        is_script = isinstance(file.text, str) and file.name.endswith(".sh")
        for line in str(file.text).split("\n") if is_script else ():
            for name, value in read_libvirt_conf(line).items():
                if "$" not in value:
                    found[name].add(value)
    return found


def _is_address(value: object) -> bool:
    return isinstance(value, str) and value not in ("", "0.0.0.0", "127.0.0.1") and "$" not in value
