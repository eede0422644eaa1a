"""Resolves the migration interface to this node's one address, and gives it to Nova."""

from __future__ import annotations

import ipaddress
import socket

from . import layout
from .netlink import Address, addresses
from .pod import Failure, NotYet, Pod, say


def run(
    pod: Pod, interface: str | None, ip_version: int | None, options: dict[str, list[str]]
) -> None:
    """Set each of `options`, given by section, to the address."""
    if not interface:
        raise Failure("this pool has no live_migration_interface; set one in the fleet file")
    # An interface such as vhost0 appears only once its own pod has started.
    address = pod.retry(lambda: _resolve(interface, ip_version), 180)
    # No brackets around IPv6: Nova adds them where it builds a URI.
    sections = (
        f"[{section}]\n" + "".join(f"{name} = {address}\n" for name in names)
        for section, names in options.items()
    )
    pod.write(f"{layout.FRAGMENTS}/address.conf", "\n".join(sections))
    pod.write(layout.ADDRESS, address)
    say(f"live_migration_interface {interface} is {address}")


def _resolve(interface: str, ip_version: int | None) -> str:
    subject = f"live_migration_interface {interface}"
    matches = _matching(interface)
    fit = {a.ip for a in matches if not a.unfit and ip_version in (None, a.ip.version)}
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


def _matching(interface: str) -> list[Address]:
    if "/" in interface:
        network = ipaddress.ip_network(interface)
        return [address for address in addresses() if address.ip in network]
    try:
        # The round trip turns an alternative name into the interface's own.
        name = socket.if_indextoname(socket.if_nametoindex(interface))
    except OSError:
        raise NotYet(f"live_migration_interface {interface} does not exist on this node") from None
    wanted = interface if ":" in interface else name
    return [address for address in addresses() if address.interface == wanted]
