"""From the options of a nova.conf to a fleet's `control_plane`, without the passwords."""

from typing import Any
from urllib.parse import unquote

from pydantic import BaseModel, ValidationError

from novapool.base.data import as_items, is_true, without_empty
from novapool.fleet.control_plane import ControlPlane, Keystone, MessageBus
from novapool.fleet.raw_conf import Place, spelt
from novapool.fleet.releases import Release
from novapool.readback.carry import (
    BUS_KINDS,
    Carried,
    bus_kinds,
    holds_password,
    put,
    unescaped,
    why_unsafe,
)
from novapool.readback.conf import TRANSPORT_URL, Options
from novapool.readback.notes import Note, gap, left_out

_BUS_TLS = ("oslo_messaging_rabbit", "ssl")
BUS_OPTIONS = (TRANSPORT_URL, _BUS_TLS, *BUS_KINDS)

# Nova's own user comes first: Cinder asks for its token.
_LOGINS = ("service_user", "placement", "neutron", "cinder")
_KEYSTONE = {
    "user": "username",
    "project": "project_name",
    "user_domain": "user_domain_name",
    "project_domain": "project_domain_name",
    "region": "region_name",
}
_ENDPOINTS = (
    ("placement", "endpoint_override"),
    ("neutron", "endpoint_override"),
    ("glance", "api_servers"),
    ("glance", "endpoint_override"),
    ("cinder", "endpoint_template"),
    ("barbican", "barbican_endpoint"),
)
_CA_FILES = ("cafile", "ssl_ca_file", "verify_ssl_path")


def read_control_plane(stated: Options, release: Release, notes: list[Note]) -> Carried[Place]:
    texts = {place: value for place, value in stated.items() if value and isinstance(value, str)}
    plane: dict[str, Any] = {}
    left: dict[Place, str] = {}
    if bus := _message_bus(texts):
        flags = {place: is_true(texts[place]) for place in BUS_KINDS if place in texts}
        kinds, left = bus_kinds(flags, release)
        plane["message_bus"] = bus | kinds
        if "?" in texts[TRANSPORT_URL]:
            query = f"what follows the `?` in {spelt(TRANSPORT_URL)}"
            notes += left_out([(query, "`control_plane.message_bus` cannot hold it")])

    safe = {
        place: unescaped(value)
        for place, value in texts.items()
        if place[0] in (*_LOGINS, "glance", "barbican") and not why_unsafe(place, value, release)
    }
    if keystone := _keystone(safe, notes):
        plane["keystone"] = keystone
        for service in _LOGINS[1:]:
            user = safe.get((service, "username"))
            if user in (None, Keystone(**keystone).user):
                continue
            if not put(plane, ControlPlane, f"{service}.user", user):
                plane[service]["password_secret"] = f"{service}_password"
    for place in _ENDPOINTS:
        if len(urls := as_items(safe.get(place))) == 1:
            put(plane, ControlPlane, f"{place[0]}.endpoint", urls[0])
    if files := sorted(place for place in texts if place[1] in _CA_FILES):
        where = spelt(files[0])
        notes.append(gap(f"set `control_plane.ca_config_map` if {where} names a CA of your own"))
    return Carried(plane, left)


def _message_bus(options: Options) -> dict[str, Any] | None:
    url = options.get(TRANSPORT_URL, "")
    nodes, _, virtual_host = url.removeprefix("rabbit://").partition("?")[0].partition("/")
    logins = [node.rpartition("@") for node in nodes.split(",")]
    if url.count("@") != nodes.count("@") or not all(":" in login for login, _, _ in logins):
        return None  # The URL may have been cut inside a password.
    if holds_password(virtual_host):
        return None
    bus = {
        "hosts": [host for _, _, host in logins],
        "user": unquote(logins[0][0].partition(":")[0]),
        "virtual_host": unquote(virtual_host),
        "tls": is_true(options.get(_BUS_TLS)),
    }
    return _valid(MessageBus, bus)


def _keystone(options: Options, notes: list[Note]) -> dict[str, Any] | None:
    def first(name: str) -> Any:
        return next(filter(None, (options.get((section, name)) for section in _LOGINS)), None)

    if not (keystone := _valid(Keystone, {"auth_url": first("auth_url")})):
        return None
    values = {key: first(name) for key, name in _KEYSTONE.items()}
    values["interface"] = next(iter(as_items(first("valid_interfaces"))), "").removesuffix("URL")
    for key, value in values.items():
        keystone = _valid(Keystone, keystone | {key: value}) or keystone
    for key in ("user_domain", "project_domain"):
        # Keystone calls the domain with this id `Default`, as a fleet does.
        if not values[key] and first(f"{key}_id") not in (None, "default"):
            notes.append(gap(f"set `control_plane.keystone.{key}`: only the domain's id is known"))
    return keystone


def _valid(model: type[BaseModel], values: dict[str, Any]) -> dict[str, Any] | None:
    try:
        valid = model.model_validate(without_empty(values))
    except ValidationError:
        return None
    return valid.model_dump(mode="json", exclude_defaults=True)
