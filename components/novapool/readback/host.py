"""All that a fleet file can hold of one host's nova.conf, and notes on the rest."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from novapool.base.data import is_true
from novapool.fleet.raw_conf import Place, spelt
from novapool.fleet.releases import Release
from novapool.fleet.settings import Settings
from novapool.readback.carry import (
    ONE_HOSTS_OWN,
    OVSDB,
    STORAGE_ADDRESS,
    carry_ceph_conf,
    carry_options,
    is_for_control_plane,
    put,
)
from novapool.readback.conf import TRANSPORT_URL, Options, ceph_globals
from novapool.readback.control_plane import BUS_OPTIONS, read_control_plane
from novapool.readback.differences import differences
from novapool.readback.notes import Note, difference, gap, left_out
from novapool.readback.settings import CPU_MODE, map_options, with_nova_defaults

HOST: Place = ("DEFAULT", "host")
MY_IP: Place = ("DEFAULT", "my_ip")
_INBOUND: Place = ("libvirt", "live_migration_inbound_addr")
_NOTIFICATIONS_URL: Place = ("oslo_messaging_notifications", "transport_url")

_MIGRATION = "live_migration_interface"
# The start scripts of OpenStack-Helm and its offspring hold each as NAME_interface or
# NAME_network_cidr. The last gives `my_ip`, which is what Cinder is told.
_INTERFACES = {
    "migration": _MIGRATION,
    "client": "console_interface",
    "hypervisor": "volumes.interface",
}
_ADDRESSES = {
    "console_interface": [
        ("vnc", "server_proxyclient_address"),
        ("spice", "server_proxyclient_address"),
        ("serial_console", "proxyclient_address"),
    ],
    "volumes.interface": [STORAGE_ADDRESS, MY_IP],
}
_OWN = {
    *(HOST, _INBOUND, *ONE_HOSTS_OWN),
    *(place for places in _ADDRESSES.values() for place in places),
    *(("vnc", "server_listen"), ("spice", "server_listen")),
    *(("libvirt", "connection_uri"), ("libvirt", "migration_inbound_addr")),
}


class Imported(NamedTuple):
    settings: dict[str, Any]
    """A pool's keys, as a fleet file writes them."""
    control_plane: dict[str, Any]
    """Without passwords."""
    notes: list[Note]
    """They name every option in which the pool's nova.conf differs from the host's."""


def import_options(
    options: Options,
    release: Release,
    ceph_conf: str = "",
    script_variables: Mapping[str, Collection[str]] | None = None,
) -> Imported:
    """What a host with these options, from `read_nova_conf`, has. Raises UnreadableOptions.

    `ceph_conf` is the text of the ceph.conf that they name. `script_variables` holds the values
    that the pod's start scripts give to each variable.
    """
    mapped = map_options(with_nova_defaults(options), ceph_globals(ceph_conf))
    basics = mapped.validated()
    notes = [difference(f"{spelt(caveat.place)} {caveat.text}") for caveat in mapped.caveats]
    plane, refused = read_control_plane(options, release, notes)
    taken = {*mapped.taken, *(BUS_OPTIONS if "message_bus" in plane else ()), OVSDB}
    carried, left = carry_options(options, taken, release)
    if _NOTIFICATIONS_URL in left and options[_NOTIFICATIONS_URL] == options.get(TRANSPORT_URL):
        left[_NOTIFICATIONS_URL] = "is not needed, since notifications go to the same bus"
    settings = _as_written(basics, notes) | carried
    if not options.get(CPU_MODE):
        del settings["vcpu_type"]  # Nova's default goes by the architecture, as a pool's does.
    _add_interfaces(settings, options, script_variables or {}, notes)
    if any(section == "os_vif_contrail_vrouter" for section, _ in options):
        put(settings, Settings, "network_agent.ovsdb", "none")
    elif options.get(OVSDB) and (
        why := put(settings, Settings, "network_agent.ovsdb", options[OVSDB])
    ):
        left[OVSDB] = why
    settings |= carry_ceph_conf(ceph_conf, notes)
    keys = {"defaults": settings, "control_plane": plane}
    return Imported(settings, plane, notes + differences(options, left | refused, keys, release))


def without_identity(options: Options) -> Options:
    """With stand-ins for the host's own names and addresses, so that equal hosts compare equal."""
    stand_ins: dict[str, str] = {}
    return {
        place: stand_ins.setdefault(value, f"host-{len(stand_ins)}")
        if (place in _OWN or is_for_control_plane(place)) and is_address(value)
        else value
        for place, value in sorted(options.items())
    }


def is_address(value: object) -> bool:
    """Whether it may be the name or the address of one host."""
    return isinstance(value, str) and value not in ("", "0.0.0.0", "127.0.0.1") and "$" not in value


def migrates_by_tls(options: Options) -> bool:
    scheme, uri, native = (
        options.get(("libvirt", f"live_migration_{name}")) or ""
        for name in ("scheme", "uri", "with_native_tls")
    )
    return scheme == "tls" or uri.startswith("qemu+tls:") or is_true(native)


def _as_written(basics: Settings, notes: list[Note]) -> dict[str, Any]:
    """The CPU and the backend are written out even where they are novapool's defaults."""
    images, backend = basics.images, basics.images.chosen
    settings = basics.model_dump(mode="json", exclude_defaults=True)
    settings["vcpu_type"] = ", ".join(basics.vcpu_type)
    settings["images"] = images.model_dump(mode="json", exclude_unset=True)
    if not images.encryption.enabled:
        settings["images"].pop("encryption", None)
    for key in (*backend.required, *backend.field_options):
        if key not in backend.model_fields_set:
            notes.append(gap(f"fill in `images.{backend.kind}.{key}`"))
    return settings


def _add_interfaces(
    settings: dict[str, Any],
    options: Options,
    variables: Mapping[str, Collection[str]],
    notes: list[Note],
) -> None:
    for name, key in _INTERFACES.items():
        interfaces = set(variables.get(f"{name}_interface", ()))
        # 0/0 is the scripts' fallback, the default route.
        given = interfaces - {""} or set(variables.get(f"{name}_network_cidr", ())) - {"", "0/0"}
        address = next(filter(is_address, map(options.get, _ADDRESSES.get(key, ()))), None)
        if key == "volumes.interface" and is_address(options.get(STORAGE_ADDRESS)):
            given = set()  # It beats `my_ip`.
        if not given and address and address == options.get(_INBOUND) and _MIGRATION in settings:
            given = {settings[_MIGRATION]}
        if len(given) > 1:
            notes.append(gap(f"set `{key}`: its start scripts name several interfaces for that"))
        elif given and (why := put(settings, Settings, key, min(given))):
            notes += left_out([(f"the chart's {name} interface", why)])
        elif not given and address:
            notes.append(gap(f"set `{key}`: nova.conf gives one host's address, and no interface"))
        elif not given and interfaces:
            notes.append(gap(f"see to `{key}`: the chart takes the default route's interface"))
    if settings.get("console_interface") == settings.get(_MIGRATION):
        settings.pop("console_interface", None)
