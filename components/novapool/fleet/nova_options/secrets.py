"""Finds secrets in `nova_conf`. They stop a fleet from loading, so that no command prints one."""

import difflib
import re
from collections.abc import Iterator

from novapool.fleet.nova_conf import Place, RawValue, raw_options
from novapool.fleet.nova_options.owners import owner_of
from novapool.fleet.nova_options.registry import Registry, normal, registry
from novapool.fleet.releases import find_release
from novapool.fleet.schema import FleetFile
from novapool.fleet.settings import Settings

# Not every library marks its secrets as such.
_NAME = re.compile(
    r"(^|_)(password|passwd|passcode|passphrase|pass|secret|token)$"
    r"|(^|_)((secret|api|access|hmac|fixed)_keys?|(secret|token)_id|transport_url)$"
)
_IN_VALUE = re.compile(
    # Digits up to the path are a port.
    r"://[^\s/@:\[]*:(?!\d+([/,?#]|$))\S*@"
    r"|(password|passwd|secret|token|api_?key)(=|[\"']\s*:)\s*[^\s&,]"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----",
    re.IGNORECASE,
)


def secrets_in(spec: FleetFile) -> Iterator[tuple[tuple[str, ...], str]]:
    """The key path of each, and what to do about it."""
    options = registry(find_release(spec.openstack_release).nova)
    layers: dict[tuple[str, ...], Settings] = {("defaults",): spec.defaults}
    layers |= {("pools", name): pool for name, pool in spec.pools.items()}
    for prefix, layer in layers.items():
        for place, value in raw_options(layer.nova_conf):
            if is_secret(options, place, value):
                owner = owner_of(options, place)
                remedy = owner.remedy if owner else "Write `{secret: NAME}` in its place."
                yield (*prefix, "nova_conf", *place), f"a fleet file holds no secrets. {remedy}"


def is_secret(options: Registry, place: Place, value: RawValue) -> bool:
    if isinstance(value, dict) or not value:
        return False
    if any(map(_IN_VALUE.search, (value,) if isinstance(value, str) else value)):
        return True
    section, name = normal(place)
    if found := options.find((section, name)):
        return any(
            "secret" in each.kind
            or (each.kind["type"] in ("text", "list") and _NAME.search(each.place[1]))
            for each in found
        )
    # A slip in the section or the name must not put the value on show.
    marked = {n for each in options.sections.values() for n in each if "secret" in each[n]}
    return bool(_NAME.search(name) or difflib.get_close_matches(name, marked, cutoff=0.85))
