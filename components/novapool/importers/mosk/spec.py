"""Reads values from an OpenStackDeployment's `spec`, and knows which ones were never read."""

from collections.abc import Iterator
from typing import Any

from novapool.fleet.document import Document
from novapool.fleet.errors import Location, Problem, quotable
from novapool.fleet.validation import suggestion
from novapool.importers.mosk.notes import Kind, Note

Keys = tuple[str, ...]

# Below these, each key is listed. The rest is the control plane's, and is listed by section.
_COMPUTE = (("features", "nova"), ("services", "compute"), ("nodes",))
_TRUE = frozenset({"true", "yes", "on", "1"})
FALSE = frozenset({"false", "no", "off", "0"})


class Spec:
    """Collects the notes and problems of one conversion."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._read: set[Keys] = set()
        self._sought: dict[Keys, set[str]] = {}
        self.notes: list[Note] = []
        self.problems: list[Problem] = []

    def peek(self, *path: str) -> Any:
        """The value at `path`, or None. It still counts as unread."""
        node = self._document.data
        for depth, key in enumerate(path):
            if not isinstance(node, dict):
                if node is not None:
                    self.refuse(path[:depth], "must be a mapping")
                return None
            self._sought.setdefault(path[:depth], set()).add(key)
            node = node.get(key)
        return node

    def take(self, *path: str) -> Any:
        """The value at `path`, or None. The caller carries it over or writes a note."""
        if (value := self.peek(*path)) is not None:
            self._read.add(path)
        return value

    def was_read(self, *path: str) -> bool:
        return path in self._read

    def flag(self, *path: str) -> bool | None:
        value = self.take(*path)
        if value is None:
            return None
        word = value.strip().lower() if isinstance(value, str) else ""
        if word not in _TRUE | FALSE:
            self.refuse(path, "must be true or false")
        return word in _TRUE

    def locate(self, path: Keys) -> Location:
        return self._document.locate(path)

    def refuse(self, path: Keys, message: str) -> None:
        self.problems.append(Problem(self.locate(path), f"{_dotted(path)}: {message}"))

    def note(self, kind: Kind, message: str, path: Keys = ()) -> None:
        if path:
            text = f"{_dotted(path)}: {message}" if message else _dotted(path)
            self.notes.append(Note(kind, text, self.locate(path)))
        else:
            self.notes.append(Note(kind, message))

    def note_unread(self) -> None:
        for path in self._unread(self._document.data, ()):
            self.note(Kind.LEFT_OUT, self._misspelling(path), path)

    def _unread(self, node: Any, path: Keys) -> Iterator[Keys]:
        if path in self._read or node == {}:
            return
        detailed = any(path[: len(start)] == start for start in _COMPUTE)
        if isinstance(node, dict) and (detailed or path in self._sought):
            for key, value in node.items():
                yield from self._unread(value, (*path, key))
        else:
            yield path

    def _misspelling(self, path: Keys) -> str:
        depth = max(depth for depth in range(len(path)) if path[:depth] in self._sought)
        if path[max(depth - 2, 0) : depth] != ("features", "nova"):
            return ""
        known = self._sought[path[:depth]]
        hint = "" if path[depth] in known else suggestion(path[depth], sorted(known))
        return f"MOSK has no such key{hint}" if hint else ""


def _dotted(path: Keys) -> str:
    return ".".join(["spec", *map(quotable, path)])
