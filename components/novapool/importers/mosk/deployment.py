"""Finds the one OpenStackDeployment in a file, or the fragment of one that MOSK's manual shows."""

import re
from collections.abc import Iterator
from pathlib import Path

from novapool.fleet.document import Document, parse_documents, read_text
from novapool.fleet.errors import FleetError, Location, Problem, quotable
from novapool.importers.mosk.notes import Kind, Note
from novapool.importers.mosk.objects import kind_of, objects_in
from novapool.importers.mosk.spec import Spec

_KIND = "OpenStackDeployment"
_SPEC_KEYS = frozenset({"features", "nodes", "services", "openstack_version"})
_LABEL_WITHOUT_COLON = re.compile(r"""( +["']?[\w./<>-]+::[\w.<>-]+["']?)( +#.*| *)""")


def read_deployment(path: Path) -> Spec:
    documents, notes = _parse(read_text(path), str(path))
    objects = objects_in(documents)
    found = [each for each in objects if kind_of(each) == _KIND] or [
        each for each in objects if _is_fragment(each)
    ]
    if not found:
        message = f"holds no {_KIND} and no `spec:` fragment of one" if objects else "is empty"
        raise FleetError.at(str(path), None, f"{message}; save `kubectl get osdpl -A -o yaml`")
    if len(found) > 1:
        message = f"one of {len(found)} deployments in this file; convert one at a time"
        raise FleetError(Problem(_start(each), message) for each in found)
    (deployment,) = found
    whole = "spec" in deployment.data or kind_of(deployment) is not None
    data = deployment.data.get("spec") if whole else deployment.data
    if not isinstance(data, dict):
        raise FleetError([Problem(deployment.locate(["spec"]), "spec: must be a mapping")])
    spec = Spec(Document(str(path), data))
    spec.notes += notes
    if whole:
        spec.notes += _beside_spec(deployment)
    for each in objects:
        if each is not deployment:
            message = f"another document ({quotable(kind_of(each) or 'unnamed')})"
            spec.notes.append(Note(Kind.LEFT_OUT, message, _start(each)))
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
                notes.append(Note(Kind.DIFFERENCE, message, Location(file, index + 1)))
        if not notes:
            raise
    return parse_documents("\n".join(lines), file), notes


def _is_fragment(document: Document) -> bool:
    data = document.data
    return (
        isinstance(data, dict)
        and kind_of(document) is None
        and ("spec" in data or not _SPEC_KEYS.isdisjoint(data))
    )


def _beside_spec(deployment: Document) -> Iterator[Note]:
    for key in deployment.data:
        if key not in ("apiVersion", "kind", "metadata", "spec", "status"):
            yield Note(Kind.LEFT_OUT, f"{quotable(key)}: outside `spec`", deployment.locate([key]))


def _start(document: Document) -> Location:
    return document.locate(list(document.data)[:1] if isinstance(document.data, dict) else [])
