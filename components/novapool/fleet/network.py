"""A node's networks: how a setting names one of its addresses, and the way to its switch."""

import ipaddress
import re
from typing import Annotated

from pydantic import AfterValidator

from novapool.fleet.model import Model, NodePath, matching, optional


def _interface(text: str) -> str:
    if "/" in text:
        try:
            return str(ipaddress.ip_network(text, strict=False))
        except ValueError:
            raise ValueError("must be a network such as 192.0.2.0/24") from None
    try:
        ipaddress.ip_address(text)
    except ValueError:
        if re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.:@-]{0,14}", text):
            return text
        raise ValueError(
            "give an interface's name (up to 15 letters, digits and `_.:@-`) or a CIDR"
        ) from None
    raise ValueError(f"{text} is one host's address; give its network as a CIDR, or an interface")


def _under_run(path: str) -> str:
    if not path.startswith("/run/") or ".." in path.split("/"):
        raise ValueError("must be a path below /run, which the pod shares with the node")
    return path


def _ovsdb(text: str) -> str:
    kind, _, place = text.partition(":")
    if kind == "unix":
        return f"unix:{_under_run(re.sub('^/var/run/', '/run/', place))}"
    if kind == "tcp" and not 0 < int(place.rpartition(":")[2]) < 65_536:
        raise ValueError("must end in a port from 1 to 65535")
    return text


Interface = Annotated[str, AfterValidator(_interface)]
Ovsdb = Annotated[
    str,
    matching(
        r"none|unix:(/[A-Za-z0-9_.@+-]+)+|tcp:([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\]):[0-9]{1,5}",
        "unix:/run/PATH, tcp:HOST:PORT or none",
    ),
    AfterValidator(_ovsdb),
]


class NetworkAgent(Model):
    wait_for: Annotated[NodePath, AfterValidator(_under_run)] | None = optional(
        None, "A socket or file below /run that must exist before nova-compute starts."
    )
    ovsdb: Ovsdb | None = optional(
        None,
        "The way to Open vSwitch's database: `unix:/run/PATH`, `tcp:HOST:PORT`, or "
        "`none` on hosts without it. By default the pod looks for it on the node.",
    )
