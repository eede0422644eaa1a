"""Raw options of ceph.conf: their shape, what they must leave alone, and their text."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    PlainValidator,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
)

from novapool.fleet.features.feature import repeated
from novapool.fleet.model import OrEmpty, matching
from novapool.fleet.nova_conf import read_value

_FROM_SETTINGS = "belongs to `images.ceph` and `volumes.ceph`; give the cluster there"
_KEY = "belongs to the pod, which takes each Ceph user's key from its `key_secret`"
_OWNED = {
    **dict.fromkeys(("fsid", "mon_host", "mon_host_override", "mon_addr"), _FROM_SETTINGS),
    **dict.fromkeys(("mon_dns_srv_name", "monmap"), _FROM_SETTINGS),
    **dict.fromkeys(("key", "keyfile", "keyring"), _KEY),
}
_SECRET_NAME = re.compile(r"(^|_)(password|passphrase|secret|token|(secret|access)_key)$")
_CEPHX_KEY = re.compile(r"AQ[A-Za-z0-9+/]{36}==")
_NO_SECRETS = "a fleet file holds no secrets; name a Ceph user's key in `key_secret`"


def _normal(name: str) -> str:
    """Ceph takes spaces and hyphens for underscores. One spelling lets a pool override it."""
    return re.sub(r"[ _-]+", "_", name.strip().lower())


def _name(text: str) -> str:
    name = _normal(text)
    if name in _OWNED:
        raise ValueError(f"{name} {_OWNED[name]}")
    if _SECRET_NAME.search(name):
        raise ValueError(_NO_SECRETS)
    return name


def _value(value: Any) -> str | None:
    if isinstance(value, dict | list | tuple):
        raise ValueError("must be one line of text, a number, true or false")
    text = read_value(value)
    if not isinstance(text, str):
        return None
    if _CEPHX_KEY.search(text):
        raise ValueError(_NO_SECRETS)
    return text


def _once(options: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    valid = validate(options)
    if twice := repeated(map(_normal, map(str, options))):
        raise ValueError(f"{twice} is given twice, in different spellings; keep one")
    return valid


_Section = Annotated[
    str,
    matching(
        r"global|client(\.[A-Za-z0-9_.+-]{1,127})?",
        "a section that Ceph's clients read: global, client or client.USER",
    ),
]
_Name = Annotated[
    str,
    matching(r"[A-Za-z][A-Za-z0-9_ -]{0,126}", "an option's name: letters, digits and `_- `"),
    AfterValidator(_name),
]
_Value = Annotated[
    Any, PlainValidator(_value), WithJsonSchema({"type": ["string", "number", "boolean", "null"]})
]
_Options = Annotated[dict[_Name, _Value], WrapValidator(_once), OrEmpty]
CephConf = Annotated[dict[_Section, _Options], OrEmpty]
"""By section and name. Values are text; None takes an inherited one away."""


def ceph_conf_text(*layers: Mapping[str, Mapping[str, str | None]]) -> str:
    """A ceph.conf with the options of all layers, [global] first. Later layers win."""
    merged: dict[str, dict[str, str | None]] = {"global": {}}
    for layer in layers:
        for section in sorted(layer):
            merged.setdefault(section, {}).update(sorted(layer[section].items()))
    blocks = []
    for section, options in merged.items():
        lines = [f"{k} = {_written(v)}\n" for k, v in options.items() if v is not None]
        if lines:
            blocks.append(f"[{section}]\n{''.join(lines)}")
    return "\n".join(blocks)


def _written(text: str) -> str:
    """In quotes where Ceph would otherwise see a comment, a continued line or padding.

    A comment starts even inside quotes, unless its sign is escaped.
    """
    if text and text == text.strip() and not re.search(r"""[#;=\\"']""", text):
        return text
    return '"' + re.sub(r'[\\"#;]', r"\\\g<0>", text) + '"'
