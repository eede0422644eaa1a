"""YAML as plain data that remembers its lines.

Every scalar stays the text that was written (or None), so `8.10`, `0x830107a` and `true` reach the
schema unchanged and the schema alone decides their types. The tree is built from the C parser's
events, without recursion, so the limits hold before any work is spent on a hostile file.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from yaml.events import (
    AliasEvent,
    DocumentEndEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)

from novapool.cpu import decode_text
from novapool.fleet.errors import FleetError, Location, Problem

MAX_BYTES = 256 * 2**20
MAX_DEPTH = 64
MAX_ALIASED_VALUES = 5_000_000

KeyPath = Sequence[str | int]

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_NO_KEY: Any = object()
_MERGE: Any = object()
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class _Map(dict[str, Any]):
    __slots__ = ("lines",)
    lines: dict[str, int]


class _List(list[Any]):
    __slots__ = ("lines",)
    lines: dict[int, int]


@dataclass(frozen=True)
class Document:
    """One YAML document and the name of the file that it came from."""

    file: str
    data: Any

    def locate(self, path: KeyPath) -> Location:
        """The line of `path`, or of as much of it as the document holds."""
        node, line = self.data, None
        for key in path:
            lines = getattr(node, "lines", {})
            if key not in lines:
                break
            node, line = node[key], lines[key]
        return Location(self.file, line or (1 if hasattr(self.data, "lines") else None))


def read_document(path: Path) -> Document:
    """Read a file that holds one YAML (or JSON) document."""
    documents = read_documents(path)
    if len(documents) > 1:
        raise FleetError.at(str(path), None, f"holds {len(documents)} YAML documents; expected one")
    return documents[0] if documents else Document(str(path), None)


def read_documents(path: Path) -> list[Document]:
    """Read every document of a YAML stream, leaving out empty ones."""
    file = str(path)
    try:
        with path.open("rb") as stream:
            raw = stream.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise ValueError(f"is larger than the limit of {MAX_BYTES // 2**20} MiB")
        text = decode_text(raw)
    except OSError as error:
        raise FleetError.at(file, None, f"cannot be read: {error.strerror}") from None
    except ValueError as error:
        raise FleetError.at(file, None, str(error)) from None
    return parse_documents(text, file)


def parse_documents(text: str, file: str) -> list[Document]:
    """Parse a YAML stream; `file` names it in messages."""
    builder = _Builder(file)
    try:
        documents = [Document(file, data) for data in builder.build(text) if data is not None]
    except yaml.YAMLError as error:
        raise _syntax_error(error, text, file) from None
    if builder.problems:
        raise FleetError(builder.problems)
    return documents


def _syntax_error(error: yaml.YAMLError, text: str, file: str) -> FleetError:
    # The exception's own text quotes the line, which may hold a secret.
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        number = error.problem_mark.line
        line = "".join(text.split("\n")[number : number + 1])
        hint = "; indent with spaces, not tabs" if line.lstrip(" ").startswith("\t") else ""
        return FleetError.at(file, number + 1, f"not valid YAML: {error.problem}{hint}")
    before = text.encode()[: getattr(error, "position", 0)]
    reason = getattr(error, "reason", "it cannot be parsed")
    return FleetError.at(file, before.count(b"\n") + 1, f"not valid YAML: {reason}")


@dataclass
class _Builder:
    file: str
    problems: list[Problem] = field(default_factory=list)

    def build(self, text: str) -> Iterator[Any]:
        # One loop with local state: this is the hot path of every command on a large fleet.
        next_event = _Loader(text).get_event
        anchors: dict[str, tuple[Any, int]] = {}
        stack: list[tuple[Any, Any, Any, Any, int]] = []
        node: Any = None
        key = _NO_KEY
        merges: Any = None
        value: Any = None
        values = aliased = 0
        while (event := next_event()) is not None:
            kind = type(event)
            if kind is ScalarEvent:
                values += 1
                value = event.value
                if not event.style:
                    if key is _NO_KEY and type(node) is _Map:
                        value = _MERGE if value == "<<" else value
                    elif value in _NULLS:
                        value = None
                if event.anchor:
                    anchors[event.anchor] = (value, 1)
                if event.tag:
                    self._check_tag(event)
            elif kind is MappingStartEvent or kind is SequenceStartEvent:
                if len(stack) >= MAX_DEPTH:
                    raise self._error(event, f"nested deeper than the limit of {MAX_DEPTH} levels")
                if event.tag:
                    self._check_tag(event)
                stack.append((node, key, merges, event, values))
                values += 1
                node = _Map() if kind is MappingStartEvent else _List()
                node.lines, key, merges = {}, _NO_KEY, None
                continue
            elif kind is MappingEndEvent or kind is SequenceEndEvent:
                value = node
                if merges:
                    _merge(value, merges)
                node, key, merges, event, before = stack.pop()
                if event.anchor:
                    anchors[event.anchor] = (value, values - before)
            elif kind is AliasEvent:
                if event.anchor not in anchors:
                    raise self._error(event, f"no complete anchor &{event.anchor} stands above")
                value, size = anchors[event.anchor]
                values += size
                aliased += size
                if aliased > MAX_ALIASED_VALUES:
                    raise self._error(
                        event, f"aliases expand past the limit of {MAX_ALIASED_VALUES:,} values"
                    )
            else:
                if kind is DocumentEndEvent:
                    yield value
                continue

            if type(node) is _Map:
                if key is _NO_KEY:
                    key = value
                    if key is _MERGE:
                        continue
                    if type(key) is not str:
                        raise self._error(event, "a key must be plain text")
                    if key in node:
                        message = f"duplicate key {key!r}, first given on line {node.lines[key]}"
                        self.problems += self._error(event, message).problems
                    node.lines[key] = event.start_mark.line + 1
                    continue
                if key is _MERGE:
                    sources = value if type(value) is _List else [value]
                    if any(type(source) is not _Map for source in sources):
                        raise self._error(event, "`<<` takes a mapping or a list of mappings")
                    merges = [*(merges or ()), *sources]
                else:
                    node[key] = value
                key = _NO_KEY
            elif node is not None:
                node.lines[len(node)] = event.start_mark.line + 1
                node.append(value)

    def _check_tag(self, event: Any) -> None:
        core = event.tag.removeprefix("tag:yaml.org,2002:")
        if core not in {"!", "str", "int", "float", "bool", "null", "timestamp", "map", "seq"}:
            raise self._error(event, f"the YAML tag {event.tag} is not supported")

    def _error(self, event: Any, message: str) -> FleetError:
        return FleetError.at(self.file, event.start_mark.line + 1, message)


def _merge(target: _Map, sources: list[_Map]) -> None:
    for source in sources:
        for key, value in source.items():
            if key not in target:
                target[key] = value
                target.lines[key] = source.lines[key]
