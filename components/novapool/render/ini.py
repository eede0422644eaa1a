"""Writes files that oslo.config reads back exactly."""

import re
from collections.abc import Iterable, Mapping

from novapool.fleet.features.feature import HostAddress, Lines

Value = str | int | float | bool | tuple[str, ...] | Lines | HostAddress | None
"""None and the empty list leave the option unset."""
Options = Mapping[str, Mapping[str, Value]]

_UNWRITABLE = re.compile(r"[\x00\n\r\ud800-\udfff]")


def can_write(text: str) -> bool:
    return not _UNWRITABLE.search(text)


def merge(layers: Iterable[Options]) -> Options:
    """All the options. No two layers may set the same one."""
    merged: dict[str, dict[str, Value]] = {}
    for layer in layers:
        for section, options in layer.items():
            known = merged.setdefault(section, {})
            if twice := known.keys() & options.keys():
                raise ValueError(f"[{section}] {', '.join(sorted(twice))} is set twice")
            known.update(options)
    return merged


def to_ini(options: Options) -> str:
    """Sorted, so that the order in which features contribute restarts nothing."""
    blocks = []
    for section in sorted(options):
        lines = [
            f"{name} = {_text(each)}\n"
            for name, value in sorted(options[section].items())
            if value is not None and value != ()
            for each in (value.values if isinstance(value, Lines) else [value])
        ]
        if lines:
            blocks.append(f"[{section}]\n{''.join(lines)}")
    return "\n".join(blocks)


def _text(value: Value) -> str:
    if isinstance(value, HostAddress):
        return "$my_ip"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, tuple):
        if any("," in item for item in value):
            raise ValueError("oslo.config cannot read a list item that holds a comma")
        value = ",".join(value)
    text = str(value)
    if not can_write(text):
        raise ValueError("oslo.config cannot read a value that holds a line break")
    # oslo.config substitutes $name, trims the value and drops one pair of outer quotes.
    text = text.replace("$", "\\$")
    plain = text and text == text.strip() and text[0] not in "\"'"
    return text if plain else f'"{text}"'
