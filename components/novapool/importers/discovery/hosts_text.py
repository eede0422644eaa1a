"""The text of a hosts file: sorted, one fact to a line, with the old text's comments."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from novapool.fleet.hosts import Host

HEADER = "# Written by `novapool discover`, which keeps comments and what only a person can know."
_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9._/-]*")
_NOT_TEXT = {"null", "true", "false", "yes", "no", "on", "off", "y", "n"}
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

Place = tuple[str, ...]
"""Nothing for the file, a host, or a host and one of its keys."""


def hosts_text(hosts: Mapping[str, Host], old: str = "") -> str:
    above, beside = _comments(old, hosts)
    lines = above.pop((), []) if old else [HEADER]
    if lines:
        lines.append("")
    for name in sorted(hosts):
        entry = hosts[name].model_dump(mode="json", exclude_defaults=True)
        entry = {key: value for key, value in entry.items() if value}
        for place in [place for place in {*above, *beside} if place[0] == name]:
            if place[1:] and place[1] not in entry:
                above[(name,)] += above.pop(place, []) + beside.pop(place, [])
        blocks: dict[Place, list[str]] = {(name,): [f"{_scalar(name)}:{'' if entry else ' {}'}"]}
        for key, value in entry.items():
            blocks[name, key] = list(_block(key, value, "  "))
        for place, (first, *rest) in blocks.items():
            lines += ("  " * (len(place) - 1) + comment for comment in above.get(place, ()))
            lines += ["  ".join([first, *beside.get(place, ())]), *rest]
    return "\n".join(lines if hosts else [*lines, "{}"]) + "\n"


def _block(key: str, value: Any, indent: str) -> Iterator[str]:
    start = f"{indent}{_scalar(key)}:"
    if isinstance(value, dict):
        yield start
        for inner in sorted(value):
            yield from _block(inner, value[inner], f"{indent}  ")
    elif isinstance(value, list):
        yield start
        yield from (f"{indent}  - {_scalar(item)}" for item in value)
    else:
        yield f"{start} {_scalar(value)}"


def _scalar(value: object) -> str:
    if isinstance(value, str) and _PLAIN.fullmatch(value) and value.lower() not in _NOT_TEXT:
        return value
    return json.dumps(value, ensure_ascii=not str(value).isprintable())


def _comments(
    text: str, hosts: Mapping[str, Host]
) -> tuple[dict[Place, list[str]], dict[Place, list[str]]]:
    """The comments above and beside each place. Those inside a key's value move up to the key."""
    above: dict[Place, list[str]] = defaultdict(list)
    beside: dict[Place, list[str]] = defaultdict(list)
    if "#" not in text:
        return above, beside
    try:
        starts, ends = _layout(text, hosts)
    except yaml.YAMLError:  # JSON that is not YAML, which has no comments.
        return above, beside
    place: Place = ()
    waiting: list[str] = []
    for number, line in enumerate(text.split("\n")):
        comment = "".join(line[ends.get(number, 0) :].partition("#")[1:]).rstrip()
        if number not in ends:
            waiting += [comment] if comment else []
            if not comment and not place:
                above[()] += waiting
                waiting = []
            continue
        # What stands above the first host is the file's header, unless a blank line parts them.
        is_header = not place and not above[()]
        place = starts.get(number, place)
        above[() if is_header else place] += waiting
        waiting = []
        if comment:
            (beside if number in starts else above)[place].append(comment)
    above[place] += waiting
    return above, beside


def _layout(text: str, hosts: Mapping[str, Host]) -> tuple[dict[int, Place], dict[int, int]]:
    """The lines on which places start, and the column at which each line's data ends."""
    ends: dict[int, int] = {}
    for token in yaml.scan(text, Loader=_Loader):
        start, end = token.start_mark, token.end_mark
        if start.index < end.index:
            ends |= dict.fromkeys(range(start.line, end.line), len(text))
            if end.column:
                ends[end.line] = end.column
    pairs = _pairs(yaml.compose(text, Loader=_Loader))
    pairs = next((_pairs(value) for key, value in pairs if key.value == "hosts"), pairs)
    starts: dict[int, Place] = {}
    for host, entry in pairs:
        if host.value in hosts:
            starts.setdefault(host.start_mark.line, (host.value,))
            for key, _ in _pairs(entry):
                if key.start_mark.line > host.start_mark.line:
                    starts.setdefault(key.start_mark.line, (host.value, key.value))
    return starts, ends


def _pairs(node: Any) -> list[Any]:
    return list(node.value) if isinstance(node, yaml.MappingNode) else []
