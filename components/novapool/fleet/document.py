"""YAML and JSON as plain data that remembers its lines.

Every scalar stays the text that was written (or None), so `8.10`, `0x830107a` and `true` reach the
schema unchanged and the schema alone decides their types. The tree is built from the C parser's
events, without recursion, so the limits hold before any work is spent on a hostile file.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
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

from novapool.base import files
from novapool.base.files import MAX_DEPTH, TOO_DEEP
from novapool.fleet.errors import FleetError, Location, Problem, quotable

MAX_BYTES = 256 << 20
MAX_VALUES = 2_000_000
MAX_ALIASED_VALUES = 5_000_000
MAX_DUPLICATES = 200

KeyPath = Sequence[str | int]
Locate = Callable[[KeyPath], Location]

_TOO_MANY = "has more than the limit of {:,} keys and values"
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
# Long text counts as several values, or aliases of it would be a bomb of their own.
_CHARACTERS_PER_VALUE = 64
_STARTS_AS_JSON = re.compile(r'\s*+(//|(\[\s*+)?\{\s*+["/])')
_NOT_SPACE = re.compile(r"\S")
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
    anchored: frozenset[str] = frozenset()
    """The top-level keys below which an anchor is defined."""

    def locate(self, path: KeyPath) -> Location:
        """The line of `path`, or of as much of it as the document holds."""
        node, line = self.data, None
        for key in path:
            lines = getattr(node, "lines", {})
            if key == 0 and not isinstance(node, list):
                continue  # One item stands for a list of one.
            if key not in lines:
                break
            node, line = node[key], lines[key]
        return Location(self.file, line or (1 if hasattr(self.data, "lines") else None))

    def without(self, keys: Collection[str]) -> "Document":
        """The document without these top-level keys."""
        if not keys:
            return self
        rest = _Map((key, value) for key, value in self.data.items() if key not in keys)
        rest.lines = self.data.lines
        return Document(self.file, rest, self.anchored.difference(keys))


def read_text(path: Path) -> str:
    """Text that was copied from a web page has no-break spaces, which YAML takes for letters."""
    try:
        return files.read_text(path, MAX_BYTES).replace("\xa0", " ")
    except files.UnreadableError as error:
        raise FleetError.at(str(path), None, str(error)) from None


def read_document(path: Path, duplicates: list[Problem] | None = None) -> Document:
    """Read a file that holds one YAML (or JSON) document."""
    documents = parse_documents(read_text(path), str(path), duplicates, MAX_VALUES)
    if len(documents) > 1:
        raise FleetError.at(str(path), None, f"holds {len(documents)} YAML documents; expected one")
    return documents[0] if documents else Document(str(path), None)


def read_documents(path: Path, duplicates: list[Problem] | None = None) -> list[Document]:
    """Read any number of documents, which may be as large as a cluster's list of its Nodes."""
    return parse_documents(read_text(path), str(path), duplicates)


def parse_documents(
    text: str, file: str, duplicates: list[Problem] | None = None, max_values: int = MAX_BYTES
) -> list[Document]:
    """Parse a YAML stream or JSON; `file` names it in messages.

    Duplicate keys are raised, or added to `duplicates` for a caller that looks for more problems.
    """
    builder = _Builder(file, max_values)
    try:
        documents = [document for document in builder.build(text) if document.data is not None]
    except yaml.YAMLError as error:
        if _STARTS_AS_JSON.match(text):
            if text.count(",") > max_values:
                raise FleetError.at(file, None, _TOO_MANY.format(max_values)) from None
            return list(_json_documents(text, file))
        raise _syntax_error(error, text, file) from None
    if duplicates is not None:
        duplicates += builder.problems
    elif builder.problems:
        raise FleetError(builder.problems)
    return documents


def _json_documents(text: str, file: str) -> Iterator[Document]:
    """JSON that is not also YAML, such as the values that `jq` prints one after another.

    `json` keeps no lines, so messages about these documents name only the file and the key.
    """
    end = 0
    while start := _NOT_SPACE.search(text, end):
        try:
            value, end = files.parse_json(text, start.start(), number=str)
        except files.UnreadableError as error:
            raise FleetError.at(file, error.line, str(error)) from None
        yield Document(file, _booleans_as_text(value))


def _booleans_as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _booleans_as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_booleans_as_text(item) for item in value]
    return str(value).lower() if isinstance(value, bool) else value


def _syntax_error(error: yaml.YAMLError, text: str, file: str) -> FleetError:
    # The exception's own text quotes the line, which may hold a secret.
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        number = error.problem_mark.line
        if "nesting depth" in (error.problem or ""):  # The parser looks ahead, and has a limit too.
            return FleetError.at(file, number + 1, TOO_DEEP)
        line = "".join(text.split("\n")[number : number + 1])
        hint = _hint(line, error)
        return FleetError.at(file, number + 1, f"not valid YAML: {error.problem}{hint}")
    before = text.encode()[: getattr(error, "position", 0)]
    reason = getattr(error, "reason", "it cannot be parsed")
    return FleetError.at(file, before.count(b"\n") + 1, f"not valid YAML: {reason}")


def _hint(line: str, error: yaml.MarkedYAMLError) -> str:
    if line.lstrip(" ").startswith("\t"):
        return "; indent with spaces, not tabs"
    if line.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        return "; this is the marker of a merge conflict"
    if line.lstrip().startswith("```"):
        return "; remove the lines of the Markdown fence"
    if (error.problem or "").startswith("mapping values"):
        return "; check the indentation, and that the line above has its colon and a space"
    if error.context and error.context_mark:
        return f" ({error.context} that starts on line {error.context_mark.line + 1})"
    return ""


@dataclass
class _Builder:
    file: str
    max_values: int
    problems: list[Problem] = field(default_factory=list)

    def build(self, text: str) -> Iterator[Document]:
        # One loop with local state: this is the hot path of every command on a large fleet.
        next_event = _Loader(text).get_event
        anchors: dict[str, tuple[Any, int]] = {}
        anchored: set[str] = set()
        stack: list[tuple[Any, Any, Any, Any, int]] = []
        node: Any = None
        key = _NO_KEY
        merges: Any = None
        value: Any = None
        values = aliased = 0
        max_values = self.max_values
        while (event := next_event()) is not None:
            if values - aliased > max_values:
                raise self._error(event, _TOO_MANY.format(max_values))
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
                    anchors[event.anchor] = (value, 1 + len(event.value) // _CHARACTERS_PER_VALUE)
                    anchored.add(stack[1][1] if len(stack) > 1 else key)
                if event.tag:
                    self._check_tag(event)
            elif kind is MappingStartEvent or kind is SequenceStartEvent:
                if len(stack) >= MAX_DEPTH:
                    raise self._error(event, TOO_DEEP)
                if event.tag:
                    self._check_tag(event)
                stack.append((node, key, merges, event, values))
                values += 1
                node = _Map() if kind is MappingStartEvent else _List()
                node.lines, key, merges = {}, _NO_KEY, None
                continue
            elif kind is MappingEndEvent or kind is SequenceEndEvent:
                value, end = node, event
                if merges:
                    _merge(value, merges)
                node, key, merges, event, before = stack.pop()
                if event.anchor:
                    length = end.end_mark.index - event.start_mark.index
                    size = values - before + length // _CHARACTERS_PER_VALUE
                    anchors[event.anchor] = (value, size)
                    anchored.add(stack[1][1] if len(stack) > 1 else key)
            elif kind is AliasEvent:
                if event.anchor not in anchors:
                    raise self._error(
                        event,
                        "no complete anchor stands above this alias; quote text with a leading `*`",
                    )
                value, size = anchors[event.anchor]
                values += size
                aliased += size
                if aliased > MAX_ALIASED_VALUES:
                    raise self._error(
                        event, f"aliases expand past the limit of {MAX_ALIASED_VALUES:,} values"
                    )
            else:
                if kind is DocumentEndEvent:
                    keys = frozenset(name for name in anchored if type(name) is str)
                    yield Document(self.file, value, keys)
                    anchored.clear()
                continue

            if type(node) is _Map:
                if key is _NO_KEY:
                    key = value
                    if key is _MERGE:
                        continue
                    if type(key) is not str:
                        raise self._error(event, "a key must be plain text")
                    if key in node and len(self.problems) < MAX_DUPLICATES:
                        first = node.lines[key]
                        message = f"duplicate key '{quotable(key)}', first given on line {first}"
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
            raise self._error(
                event, "this YAML tag is not supported; quote text that starts with `!`"
            )

    def _error(self, event: Any, message: str) -> FleetError:
        # Messages name no alias or tag: an unquoted password can be read as either.
        return FleetError.at(self.file, event.start_mark.line + 1, message)


def _merge(target: _Map, sources: list[_Map]) -> None:
    for source in sources:
        for key, value in source.items():
            if key not in target:
                target[key] = value
                target.lines[key] = source.lines[key]
