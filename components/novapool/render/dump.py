"""Writes objects as a YAML stream for people to read and diff.

PyYAML's emitter takes longer over a large fleet than all the rest of the run, and leaves bare some
text that Kubernetes reads as a number or a boolean (1e3, 0o7, y).
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from novapool.render.objects import Manifest

_PLAIN = re.compile(r"[A-Za-z/][A-Za-z0-9._/:@=-]*(?<!:)")
_KEYWORDS = frozenset(["y", "n", "yes", "no", "on", "off", "true", "false", "null"])


def dump_yaml(objects: Iterable[Manifest]) -> Iterator[str]:
    """One document per object, each with its leading `---`."""
    for each in objects:
        yield f"---\n{_mapping(each, '')}"


def _mapping(mapping: Manifest, indent: str) -> str:
    return "".join([f"{indent}{_text(k)}:{_value(v, indent)}" for k, v in mapping.items()])


def _item(item: Any, indent: str) -> str:
    if isinstance(item, dict) and item:
        return f"{indent}- {_mapping(item, indent + '  ').lstrip(' ')}"
    return f"{indent}-{_value(item, indent)}"


def _value(value: Any, indent: str) -> str:
    """What follows the colon or the dash of a line with this indentation."""
    if isinstance(value, str):
        return _block(value, indent + "  ") if "\n" in value else f" {_text(value)}\n"
    if isinstance(value, dict):
        return "\n" + _mapping(value, indent + "  ") if value else " {}\n"
    if isinstance(value, list):
        return "\n" + "".join([_item(item, indent + "  ") for item in value]) if value else " []\n"
    if isinstance(value, int):
        return f" {str(value).lower()}\n"
    raise TypeError(f"a manifest cannot hold a {type(value).__name__}")


@lru_cache(maxsize=256)
def _block(text: str, indent: str) -> str:
    *lines, rest = text.split("\n")
    # The plain `|` form needs a first line without indentation, and exactly one final newline.
    if rest or not lines[-1].strip() or text[0].isspace() or not all(map(str.isprintable, lines)):
        return f" {_text(text)}\n"
    return " |\n" + "".join([f"{indent}{line}\n" if line else "\n" for line in lines])


@lru_cache(maxsize=1024)
def _text(text: str) -> str:
    if _PLAIN.fullmatch(text) and text.lower() not in _KEYWORDS:
        return text
    return f'"{"".join(map(_escaped, text))}"'


def _escaped(character: str) -> str:
    if character in '"\\':
        return f"\\{character}"
    # Python's escapes (\n, \x85, \u2028) are YAML's too.
    return character if character.isprintable() else repr(character)[1:-1]
