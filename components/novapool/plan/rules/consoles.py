"""Rules on who can open a guest's console."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from novapool.base.words import name_some
from novapool.fleet import Location
from novapool.plan.findings import Finding
from novapool.plan.model import Plan
from novapool.plan.rules.rule import error, rule, warning

_PROXY_FIRST = (
    "First give the console proxy a certificate (`novapool control-plane` lists its options, and "
    "docs/tls.md the steps). Then set `libvirt.vnc_tls: true`"
)


class Opening(NamedTuple):
    key: str
    """The pool's setting."""
    text: str
    remedy: str


_NO_PROXY = Opening(
    "vnc",
    "VNC consoles demand TLS and a client's certificate, and nothing says that the console proxy "
    "has one; without it, users cannot open the console of any guest that starts from now on",
    f"{_PROXY_FIRST}.",
)


def openings(
    *, vnc: bool | None, vnc_verifies: bool, spice: bool, serial: bool
) -> Iterator[Opening]:
    """The consoles that ask for no authentication. `vnc` is None for Nova's own, on 127.0.0.1."""
    anyone = "anyone who reaches the hosts"
    if vnc is not False and not vnc_verifies:
        who = anyone if vnc else "every process and host-network pod on a node, at 127.0.0.1"
        yield Opening(
            "vnc",
            f"VNC gives guests' screens and keyboards to {who}",
            f"{_PROXY_FIRST}."
            if vnc
            else "Remove `libvirt.vnc_tls: false`, or set `vnc.enabled: false`.",
        )
    instead = "Use VNC with TLS; or let only the proxy reach its ports, and waive this rule."
    if spice:
        yield Opening("spice", f"SPICE gives guests' screens and keyboards to {anyone}", instead)
    if serial:
        text = f"the serial console gives guests' terminals to {anyone}"
        yield Opening("serial_console", text, instead)


@rule("console-open", remedy="Use VNC with `libvirt.vnc_tls: true`, or turn the console off.")
def console_open(plan: Plan) -> Iterator[Finding]:
    """Nova's token protects only the way to the proxy. From there to the host, SPICE, the serial
    console and VNC without TLS ask for nothing, and VNC with TLS needs a proxy that is ready."""
    libvirt = plan.fleet.spec.libvirt
    causes = defaultdict[tuple[Opening, Location], dict[str, list[str]]](dict)
    for pool in plan.pools.values():
        settings = pool.settings
        found = list(
            openings(
                vnc=settings.vnc.enabled,
                vnc_verifies=libvirt.consoles_need_tls,
                spice=bool(settings.spice.enabled),
                serial=bool(settings.serial_console.enabled),
            )
        )
        if settings.vnc.enabled and libvirt.vnc_tls is None:
            found.append(_NO_PROXY)
        hosts = [name for name in pool.hosts if plan.hosts[name].has_our_compute]
        for each in found if hosts else ():
            at = plan.locate_setting(pool.name, each.key, "enabled")
            if each.key == "vnc" and libvirt.vnc_tls is False:
                at = plan.fleet.locate("libvirt", "vnc_tls")
            causes[each, at][pool.name] = hosts
    for (each, at), pools in causes.items():
        hosts = [host for members in pools.values() for host in members]
        yield error(f"pool {name_some(pools, 5)}: {each.text}", at, hosts, remedy=each.remedy)


@rule("console-ca", remedy="Give the proxy a CA of its own, in `libvirt.vnc_ca_config_map`.")
def console_ca(plan: Plan) -> Iterator[Finding]:
    """libvirt accepts any certificate of the hosts' CA, and the console proxy faces users."""
    libvirt = plan.fleet.spec.libvirt
    # Without `vnc_tls: true` no proxy has a certificate yet, but one that is enabled will need it.
    wanted = (True, None) if libvirt.vnc_tls else (True,)
    served = any(pool.settings.vnc.enabled in wanted for pool in plan.pools.values())
    hosts = [host.name for host in plan.hosts.values() if host.managed]
    if libvirt.consoles_need_tls and served and hosts and not libvirt.vnc_ca_config_map:
        yield warning(
            "the console proxy needs a certificate that also makes it root on every host",
            plan.fleet.locate("libvirt", "vnc_tls"),
            hosts,
        )


RULES = (console_open, console_ca)
