"""Resolves an interface or a network to this node's one address, and gives it to Nova."""

from __future__ import annotations

import ipaddress
import os
import socket

from . import layout
from .netlink import Address, addresses
from .pod import Failure, NotYet, Pod, say

_MIGRATION = "live_migration_interface"


def run(
    pod: Pod,
    setting: str,
    interface: str | None,
    ip_version: int | None,
    options: dict[str, list[str]],
) -> None:
    """Set each of `options`, given by section, to the address. Without an interface, the node's."""
    if interface:
        # An interface such as vhost0 appears only once its own pod has started.
        address = pod.retry(lambda: _resolve(setting, interface, ip_version), 180)
        say(f"{setting} {interface} is {address}")
    elif setting == _MIGRATION:
        raise Failure(f"this pool has no {setting}; set one in the fleet file")
    elif not (address := os.environ.get("NODE_IP", "")):
        raise Failure(f"the kubelet reports no address for this node; set {setting}")
    # No brackets around IPv6: Nova adds them where it builds a URI.
    values = {section: dict.fromkeys(names, address) for section, names in options.items()}
    file = "address" if setting == _MIGRATION else setting
    pod.configure(f"{layout.FRAGMENTS}/{file}.conf", values)
    if setting == _MIGRATION:
        pod.write(layout.ADDRESS, address)


def _resolve(setting: str, interface: str, ip_version: int | None) -> str:
    subject = f"{setting} {interface}"
    matches = _matching(subject, interface)
    usable = {a.ip for a in matches if not a.unfit}
    fit = {ip for ip in usable if ip_version in (None, ip.version)}
    # Another network need not have the migration network's version.
    if not fit and setting != _MIGRATION:
        fit = usable
    if len(fit) == 1:
        return str(fit.pop())
    if fit:
        both = len({ip.version for ip in fit}) > 1
        remedy = "set live_migration_ip_version" if both else "give a CIDR that holds only one"
        listed = ", ".join(sorted(map(str, fit)))
        raise Failure(f"{subject} has several addresses on this node ({listed}); {remedy}")
    kind = f"IPv{ip_version} address" if ip_version else "address"
    ignored = ", ".join(f"{a.ip} is {a.unfit or f'IPv{a.ip.version}'}" for a in matches)
    detail = f": {ignored}" if ignored else ""
    raise NotYet(f"{subject} has no usable {kind} on this node{detail}")


def _matching(subject: str, interface: str) -> list[Address]:
    if "/" in interface:
        network = ipaddress.ip_network(interface)
        return [address for address in addresses() if address.ip in network]
    try:
        # The round trip turns an alternative name into the interface's own.
        name = socket.if_indextoname(socket.if_nametoindex(interface))
    except OSError:
        raise NotYet(f"{subject} does not exist on this node") from None
    wanted = interface if ":" in interface else name
    return [address for address in addresses() if address.interface == wanted]
