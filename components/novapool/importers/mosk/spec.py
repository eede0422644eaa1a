"""Finds an OpenStackDeployment's `spec` in a file, reads its values, and collects the notes.

A note names keys, and never a value that could be a secret.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from novapool.base.data import is_true
from novapool.fleet.document import Document, parse_documents, read_text
from novapool.fleet.errors import FleetError, Location, Problem, quotable
from novapool.fleet.validation import suggestion
from novapool.importers.formats import (
    DEPLOYMENT,
    is_fragment,
    is_helm_values,
    is_ini,
    kind_of,
    objects_in,
)
from novapool.readback.notes import Note, NoteKind
from novapool.readback.settings import Keys

# Below these, each key is listed. The rest is the control plane's, and is listed by section.
_COMPUTE = (("features", "nova"), ("services", "compute"), ("nodes",))
_FALSE = ("false", "no", "off", "0")

_LABEL_WITHOUT_COLON = re.compile(r"""( +["']?[\w./<>-]+::[\w.<>-]+["']?)( +#.*| *)""")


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
        if not is_true(value) and str(value).strip().lower() not in _FALSE:
            self.refuse(path, "must be true or false")
        return is_true(value)

    def locate(self, path: Keys) -> Location:
        return self._document.locate(path)

    def refuse(self, path: Keys, message: str) -> None:
        self.problems.append(Problem(self.locate(path), f"{_dotted(path)}: {message}"))

    def gap(self, message: str, path: Keys = ()) -> None:
        self._note(NoteKind.GAP, message, path)

    def differs(self, message: str, path: Keys = ()) -> None:
        self._note(NoteKind.DIFFERENCE, message, path)

    def leave_out(self, message: str, path: Keys = ()) -> None:
        self._note(NoteKind.LEFT_OUT, message, path)

    def _note(self, kind: NoteKind, message: str, path: Keys = ()) -> None:
        if path:
            text = f"{_dotted(path)}: {message}" if message else _dotted(path)
            self.notes.append(Note(kind, text, self.locate(path)))
        else:
            self.notes.append(Note(kind, message))

    def note_unread(self) -> None:
        for path in self._unread(self._document.data, ()):
            self.leave_out(self._misspelling(path), path)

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


def raw_conf(level: Keys) -> Keys:
    """Where `()` or `("nodes", LABEL)` has the chart's `conf`."""
    values = ("nova_compute", "values") if level else ("values",)
    return (*level, "services", "compute", "nova", *values, "conf")


def _dotted(path: Keys) -> str:
    return ".".join(["spec", *map(quotable, path)])


def read_deployment(path: Path) -> Spec:
    text = read_text(path)
    if is_ini(text):
        raise FleetError.at(str(path), None, "is INI; `novapool import` converts a nova.conf")
    documents, notes = _parse(text, str(path))
    objects = objects_in(documents)
    found = [document for document in objects if kind_of(document) == DEPLOYMENT] or [
        document for document in objects if is_fragment(document)
    ]
    if not found and any(map(is_helm_values, objects)):
        raise FleetError.at(str(path), None, "holds Helm values, which `novapool import` converts")
    if not found:
        message = f"holds no {DEPLOYMENT} and no `spec:` fragment of one" if objects else "is empty"
        raise FleetError.at(str(path), None, f"{message}; save `kubectl get osdpl -A -o yaml`")
    if len(found) > 1:
        message = f"one of {len(found)} deployments in this file; convert one at a time"
        raise FleetError(Problem(_start(document), message) for document in found)
    (deployment,) = found
    whole = "spec" in deployment.data or kind_of(deployment) is not None
    data = deployment.data.get("spec") if whole else deployment.data
    if not isinstance(data, dict):
        raise FleetError([Problem(deployment.locate(["spec"]), "spec: must be a mapping")])
    spec = Spec(Document(str(path), data))
    spec.notes += notes
    if whole:
        spec.notes += _beside_spec(deployment)
    for document in objects:
        if document is not deployment:
            message = f"another document ({quotable(kind_of(document) or 'unnamed')})"
            spec.notes.append(Note(NoteKind.LEFT_OUT, message, _start(document)))
    return spec


def _parse(text: str, file: str) -> tuple[list[Document], list[Note]]:
    try:
        return parse_documents(text, file), []
    except FleetError:
        # The manual's example of a node-specific setting lacks the colon after its label.
        lines, notes = text.split("\n"), []
        for index, line in enumerate(lines):
            if match := _LABEL_WITHOUT_COLON.fullmatch(line):
                lines[index] = f"{match[1]}:{match[2]}"
                message = "the label lacks its closing colon, and was read as if it had one"
                notes.append(Note(NoteKind.DIFFERENCE, message, Location(file, index + 1)))
        if not notes:
            raise
    return parse_documents("\n".join(lines), file), notes


def _beside_spec(deployment: Document) -> Iterator[Note]:
    for key in deployment.data:
        if key not in ("apiVersion", "kind", "metadata", "spec", "status"):
            message = f"{quotable(key)}: outside `spec`"
            yield Note(NoteKind.LEFT_OUT, message, deployment.locate([key]))


def _start(document: Document) -> Location:
    return document.locate(list(document.data)[:1] if isinstance(document.data, dict) else [])
