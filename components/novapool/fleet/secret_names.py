"""The names of secrets. A password typed in place of one looks like a name, so none is shown."""

from collections.abc import Iterator
from typing import Any

from novapool.fleet.fleet import Fleet

HIDDEN = "(not shown)"
# These are novapool's own, and so cannot be anybody's password.
DEFAULT_NAMES = ("message_bus_password", "keystone_password", "ceph_key", "cinder_ceph_key")

Keys = tuple[str | int, ...]


def masked(data: Any, keys: Keys) -> Any:
    """The plain data that the fleet has at these keys, without the names of secrets."""
    if isinstance(data, dict):
        return {key: masked(value, (*keys, key)) for key, value in data.items()}
    if isinstance(data, list):
        return [masked(value, (*keys, index)) for index, value in enumerate(data)]
    return HIDDEN if data and _names_a_secret(keys) and data not in DEFAULT_NAMES else data


def keys_naming(fleet: Fleet, name: str) -> Keys:
    """The first place at which the fleet names this secret."""
    data = fleet.spec.model_dump(mode="json", include={"control_plane", "defaults", "pools"})
    return next((keys for keys, value in _names(data, ()) if value == name), ())


def _names(data: Any, keys: Keys) -> Iterator[tuple[Keys, str]]:
    if isinstance(data, dict | list):
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _names(value, (*keys, key))
    elif _names_a_secret(keys):
        yield keys, data


def _names_a_secret(keys: Keys) -> bool:
    if "nova_conf" in keys[-4:-3]:
        return keys[-1] == "secret"
    return keys[-1] in ("password_secret", "key_secret")
