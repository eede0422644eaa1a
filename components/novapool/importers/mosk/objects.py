"""Kubernetes objects as kubectl prints them: alone, in a List, or in a stream."""

from collections.abc import Iterable

from novapool.fleet.document import Document

_KINDS = {kind.lower(): kind for kind in ("Node", "OpenStackDeployment")}


def objects_in(documents: Iterable[Document]) -> list[Document]:
    found: list[Document] = []
    for document in documents:
        data = document.data
        if isinstance(data, dict) and isinstance(data.get("items"), list):
            data = data["items"]
        items = data if isinstance(data, list) else [data]
        found += (Document(document.file, item) for item in items)
    return found


def kind_of(document: Document) -> str | None:
    kind = document.data.get("kind") if isinstance(document.data, dict) else None
    return _KINDS.get(kind.strip().lower(), kind) if isinstance(kind, str) else None
