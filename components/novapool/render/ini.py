"""Writes files that oslo.config reads back exactly."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from novapool.fleet.features.feature import HostAddress, Lines, Value
from novapool.fleet.raw_conf import Place

Options = Mapping[str, Mapping[str, Value]]
"""By section and name. None and the empty list leave an option unset."""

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


def value_lines(options: Options) -> dict[Place, list[str]]:
    """Each option's values as text. Some options, such as a PCI alias, take several lines."""
    return {
        (section, name): list(map(_text, value.values if isinstance(value, Lines) else [value]))
        for section, own in options.items()
        for name, value in own.items()
        if value is not None and value != ()
    }


def to_ini(options: Options) -> str:
    """Sorted, so that the order in which parts contribute restarts nothing."""
    sections = defaultdict[str, str](str)
    for (section, name), texts in sorted(value_lines(options).items()):
        sections[section] += "".join(f"{name} = {text}\n" for text in texts)
    return "\n".join(f"[{section}]\n{lines}" for section, lines in sections.items() if lines)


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
