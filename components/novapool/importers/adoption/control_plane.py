"""The way to the control plane, from a running nova-compute's options. Passwords stay out."""

from typing import Any
from urllib.parse import unquote

from pydantic import BaseModel, ValidationError

from novapool.fleet.control_plane import Keystone, MessageBus
from novapool.fleet.raw_conf import Place, spelt
from novapool.fleet.releases import Release
from novapool.importers.adoption.options import Stated
from novapool.readback.carry import BUS_KINDS, bus_kinds
from novapool.readback.conf import Options, is_true

_RABBIT = "oslo_messaging_rabbit"
_KEYSTONE = {
    "auth_url": "auth_url",
    "user": "username",
    "project": "project_name",
    "user_domain": "user_domain_name",
    "project_domain": "project_domain_name",
    "region": "region_name",
}
OPTIONS: dict[str, list[Place]] = {
    "message_bus": [
        ("DEFAULT", "transport_url"),
        (_RABBIT, "ssl"),
        *BUS_KINDS,
    ],
    "keystone": [("placement", name) for name in _KEYSTONE.values()],
}
"""What each key of `control_plane` is read from."""


def control_plane(stated: Stated, release: Release, notes: list[str]) -> dict[str, Any]:
    options = {place: value for place, value in stated.items() if isinstance(value, str)}
    keystone = {key: options.get(("placement", name)) for key, name in _KEYSTONE.items()}
    if bus := _message_bus(options):
        flags = {place: is_true(options[place]) for place in BUS_KINDS if place in options}
        kinds, left = bus_kinds(flags, release)
        bus |= kinds
        notes += (f"not carried over: {spelt(place)}: {why}" for place, why in left.items())
    found = {"message_bus": bus, "keystone": _valid(Keystone, keystone)}
    return {key: value for key, value in found.items() if value}


def _message_bus(options: Options) -> dict[str, Any] | None:
    url = options.get(("DEFAULT", "transport_url"), "")
    nodes, _, virtual_host = url.removeprefix("rabbit://").partition("?")[0].partition("/")
    logins = [each.rpartition("@") for each in nodes.split(",")]
    if url.count("@") != nodes.count("@") or not all(":" in login for login, _, _ in logins):
        return None  # The URL may have been cut inside a password.
    bus = {
        "hosts": [host for _, _, host in logins],
        "user": unquote(logins[0][0].partition(":")[0]),
        "virtual_host": unquote(virtual_host),
        "tls": is_true(options.get((_RABBIT, "ssl"))),
    }
    return _valid(MessageBus, bus)


def _valid(model: type[BaseModel], values: dict[str, Any]) -> dict[str, Any] | None:
    try:
        valid = model.model_validate({key: value for key, value in values.items() if value})
    except ValidationError:
        return None
    return valid.model_dump(mode="json", exclude_defaults=True)
