"""Guests' VNC, SPICE and serial consoles, which the control plane's proxies connect to."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator

from novapool.fleet.features.feature import (
    Conflict,
    Context,
    Feature,
    HostAddress,
    Machine,
    Mosk,
    Need,
    Obstacle,
    Service,
    Values,
    ineffective,
    setting,
)
from novapool.fleet.model import AFTER_SCHEME, Url, matching

_ENABLED = "Let the proxy reach it, on `console_interface`."
_PROXY_URL = "The proxy, as users' browsers reach it."


def _rising(ports: str) -> str:
    first, last = map(int, ports.split(":"))
    if not 0 < first < last <= 65535:
        raise ValueError("must rise from one port to a higher one")
    return ports


def _enabled(section: str, in_mosk: str) -> Any:
    def read(mosk: Mosk) -> Any:
        return mosk.option(f"{section}.enabled") or mosk.feature(f"nova.console.{in_mosk}.enabled")

    return setting(f"{section}.enabled", _ENABLED, read=read)


class Console(Feature):
    """`also_sets` names the options that get the host's address."""

    title: ClassVar[str]
    proxy: ClassVar[Service]

    enabled: bool | None = None
    proxy_url: str | None = None

    @property
    def ports(self) -> str:
        return "5900 and up"

    def options(self, pool: Context) -> Values:
        addresses = dict.fromkeys(self.also_sets if self.enabled else (), HostAddress())
        return {**super().options(pool), **addresses}

    def conflicts(self, pool: Context) -> Iterator[Conflict]:
        if self.enabled and not self.proxy_url:
            message = f"users would be sent to 127.0.0.1 for {self.title} consoles"
            yield ineffective("enabled", message, "Give the `proxy_url`.")
        if self.proxy_url and self.enabled is None:
            message = f"the proxy cannot reach {self.title} consoles"
            yield ineffective("proxy_url", message, "Set `enabled: true`.")

    def obstacles(self, destination: Self, nova: int) -> Iterator[Obstacle]:
        if self.enabled and not destination.enabled:
            yield Obstacle(f"Guests' {self.title} consoles cannot be reached on the destination.")

    def changes(self, old: Self) -> Iterator[Conflict]:
        if bool(self.enabled) != bool(old.enabled):
            state = "get" if self.enabled else "stop listening for"
            yield ineffective(
                "enabled",
                f"running guests {state} a {self.title} connection only after a hard reboot",
                "Hard-reboot them when convenient.",
            )

    def needs(self, pool: Context) -> Iterator[Need]:
        if self.enabled:
            at = f" at {self.proxy_url}" if self.proxy_url else ""
            network = pool.settings.console_interface or pool.settings.live_migration_interface
            why = f"Serve users{at}, and reach the hosts on {network}, TCP ports {self.ports}."
            yield Need((self.proxy,), why)


class Vnc(Console):
    title, proxy = "VNC", "novncproxy"
    also_sets = ("vnc.server_listen", "vnc.server_proxyclient_address")

    enabled: bool | None = _enabled("vnc", "novnc")
    proxy_url: Url | None = setting("vnc.novncproxy_base_url", _PROXY_URL)


class Spice(Console):
    title, proxy = "SPICE", "spicehtml5proxy"
    also_sets = ("spice.server_listen", "spice.server_proxyclient_address")

    enabled: bool | None = _enabled("spice", "spice")
    proxy_url: Url | None = setting("spice.html5proxy_base_url", _PROXY_URL)
    agent: bool | None = setting("spice.agent_enabled", "Add the guest agent's channel.")

    def host_conflicts(self, host: Machine, pool: Context) -> Iterator[Conflict]:
        if self.enabled and host.lacks("devices/graphics/type", "spice", pool.settings.virt_type):
            message = "each gets a SPICE console, and the hosts' QEMU has none"
            yield Conflict("enabled", message, "Use VNC, or a libvirt image with SPICE.", "boot")


WebSocketUrl = Annotated[str, matching(f"wss?{AFTER_SCHEME}", "a ws or wss URL")]
PortRange = Annotated[
    str, matching(r"[0-9]{1,5}:[0-9]{1,5}", "FIRST:LAST ports"), AfterValidator(_rising)
]


class SerialConsole(Console):
    title, proxy = "serial", "serialproxy"
    also_sets = ("serial_console.proxyclient_address",)

    enabled: bool | None = setting("serial_console.enabled", _ENABLED)
    proxy_url: WebSocketUrl | None = setting("serial_console.base_url", _PROXY_URL)
    port_range: PortRange | None = setting("serial_console.port_range", "Such as `10000:20000`.")

    @property
    def ports(self) -> str:
        return (self.port_range or "10000:20000").replace(":", " to ")

    def obstacles(self, destination: Self, nova: int) -> Iterator[Obstacle]:
        if self.enabled and not destination.enabled:
            message = "Nova refuses a move from a host with the serial console to one without."
            yield Obstacle(message, blocks=True)
