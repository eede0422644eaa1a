"""The shape of `nova_conf`. What Nova makes of its options is in nova_options/."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import PlainValidator, WithJsonSchema

from novapool.fleet.model import SECRET_NAME, OrEmpty, matching

Place = tuple[str, str]
"""A section, and an option's name."""
RawValue = str | tuple[str, ...] | dict[str, str]
"""Text, a list, or `{secret: NAME}`."""

NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,126}"
_NOT_ONE_LINE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029\ud800-\udfff]")
_SCALAR = {"type": ["string", "number", "boolean"]}
_FROM_SECRET = {
    "type": "object",
    "properties": {"secret": {"type": "string", "pattern": f"^{SECRET_NAME}$"}},
    "required": ["secret"],
    "additionalProperties": False,
}


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, str | int | float):
        raise ValueError("must be text, a list of texts or `{secret: NAME}`; put JSON in quotes")
    if _NOT_ONE_LINE.search(str(value)):
        raise ValueError("must be one line of text")
    return str(value)


def read_value(value: Any) -> RawValue | None:
    if isinstance(value, dict) and list(value) == ["secret"]:
        if not (isinstance(value["secret"], str) and re.fullmatch(SECRET_NAME, value["secret"])):
            raise ValueError("`secret` must be the name of a secret: letters, digits and `_-`")
        return dict(value)
    if isinstance(value, list | tuple):
        return tuple(map(_text, value))
    return None if value is None else _text(value)


_Name = Annotated[str, matching(NAME, "letters, digits and `_.-`")]
_Value = Annotated[
    Any,
    PlainValidator(read_value),
    WithJsonSchema(
        {"anyOf": [_SCALAR, {"type": "array", "items": _SCALAR}, _FROM_SECRET, {"type": "null"}]}
    ),
]
NovaConf = Annotated[dict[_Name, Annotated[dict[_Name, _Value], OrEmpty]], OrEmpty]


def raw_options(conf: Mapping[str, Mapping[str, Any]]) -> Iterator[tuple[Place, RawValue]]:
    """The options that have a value, sorted."""
    for section in sorted(conf):
        for name, value in sorted(conf[section].items()):
            if value is not None:
                yield (section, name), value


def section_of(conf: Mapping[str, Mapping[str, Any]], section: str) -> dict[str, RawValue]:
    """That section's options that have a value, by name."""
    return {name: value for (each, name), value in raw_options(conf) if each == section}


def spelt(place: Place) -> str:
    return "[{}] {}".format(*place)
