"""Writes objects as a YAML stream for people to read and diff.

libyaml's emitter is handed events, since `yaml.dump` takes nearly three times as long.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import yaml

from novapool.render.objects import Manifest

# All other text is quoted. PyYAML would leave bare some that Kubernetes reads as a number or a
# boolean, such as 1e3, 0o7 and y.
_PLAIN = re.compile(r"[A-Za-z/][A-Za-z0-9._/:@=-]*")
NOT_TEXT = frozenset(["y", "n", "yes", "no", "on", "off", "true", "false", "null"])
"""The words that some reader of YAML takes for a boolean or for nothing, in lower case."""
UNFOLDED = 2**30
"""A width at which no line is folded."""

_UNTAGGED = (True, True)
_MAPPING = yaml.MappingStartEvent(None, None, True), yaml.MappingEndEvent()
_SEQUENCE = yaml.SequenceStartEvent(None, None, True), yaml.SequenceEndEvent()


def dump_yaml(objects: Iterable[Manifest]) -> str:
    """One document per object, each with its leading `---`."""
    events = _stream(objects)
    text: str = yaml.emit(events, Dumper=yaml.CSafeDumper, allow_unicode=True, width=UNFOLDED)
    return text


def _stream(objects: Iterable[Manifest]) -> Iterator[yaml.Event]:
    yield yaml.StreamStartEvent()
    for manifest in objects:
        yield yaml.DocumentStartEvent(explicit=True)
        yield from _events(manifest)
        yield yaml.DocumentEndEvent()
    yield yaml.StreamEndEvent()


def _events(value: Any) -> Iterator[yaml.Event]:
    if isinstance(value, str):
        yield _text(value)
    elif isinstance(value, dict):
        yield _MAPPING[0]
        for key, item in value.items():
            yield _text(key)
            yield from _events(item)
        yield _MAPPING[1]
    elif isinstance(value, list):
        yield _SEQUENCE[0]
        for item in value:
            yield from _events(item)
        yield _SEQUENCE[1]
    elif isinstance(value, int):
        yield yaml.ScalarEvent(None, None, _UNTAGGED, str(value).lower())
    else:
        raise TypeError(f"a manifest cannot hold a {type(value).__name__}")


@lru_cache(maxsize=1024)
def _text(text: str) -> yaml.ScalarEvent:
    style = None if _PLAIN.fullmatch(text) and text.lower() not in NOT_TEXT else '"'
    # YAML 1.1 and 1.2 disagree on which unprintable characters break a line.
    if "\n" in text and text.replace("\n", "").isprintable():
        style = "|"
    return yaml.ScalarEvent(None, None, _UNTAGGED, text, style=style)
