"""Finds options of `nova_conf` that contradict a setting which may also be left out.

Without that setting, `nova_conf` may state them.
"""

from collections.abc import Iterator

from novapool.fleet.nova_conf import Place, RawValue, raw_options
from novapool.fleet.schema import FleetFile
from novapool.fleet.settings import Settings, effective_settings

_TRUE = ("true", "1", "on", "yes")


def overlaps_in(spec: FleetFile) -> Iterator[tuple[tuple[str, ...], str]]:
    """The key path of each, and what to do about it."""
    found: dict[tuple[str, ...], str] = {}
    for name, pool in {"default": None, **spec.pools}.items():
        settings = effective_settings(spec.defaults, pool)
        own = dict(raw_options(pool.nova_conf)) if pool else {}
        for place, value in raw_options(settings.nova_conf):
            if key := _contradicted(spec, settings, place, value):
                layer = ("pools", name) if place in own else ("defaults",)
                found[*layer, "nova_conf", *place] = f"contradicts `{key}`; remove one of them"
    yield from found.items()


def _contradicted(spec: FleetFile, settings: Settings, place: Place, value: RawValue) -> str | None:
    section, name = place
    bus = spec.control_plane.bus_of(settings.cell)
    # A rule reports rabbit_quorum_queue, which always belongs to the bus's settings.
    if bus and section == "oslo_messaging_rabbit" and name != "rabbit_quorum_queue":
        given = str(value).lower() in _TRUE
        if bus.stated_options.get(name, given) != given:
            return spec.control_plane.key_of_bus(settings.cell)
    ovsdb = settings.network_agent.ovsdb
    if place == ("os_vif_ovs", "ovsdb_connection") and ovsdb not in (None, value):
        return "network_agent.ovsdb"
    if place == ("DEFAULT", "my_block_storage_ip") and settings.volumes.interface:
        return "volumes.interface"
    return None
