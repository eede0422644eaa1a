"""Tells the kinds of file apart that people give to an importer."""

import re
import textwrap
from collections.abc import Iterable

from novapool.fleet.document import Document

DEPLOYMENT = "OpenStackDeployment"
HELM_RELEASE = "HelmRelease"

_KINDS = {kind.lower(): kind for kind in ("Node", DEPLOYMENT, HELM_RELEASE)}
_SPEC_KEYS = frozenset({"features", "nodes", "services", "openstack_version"})
_CHART_KEYS = frozenset(
    {"conf", "console", "endpoints", "images", "labels", "manifests", "network", "pod"}
)
# Helm values hold INI files too, but indented.
_SECTION = re.compile(r"^\[[\w:.-]+\][ \t]*$", re.MULTILINE)


def is_ini(text: str) -> bool:
    return bool(_SECTION.search(textwrap.dedent(text)))


def is_fragment(document: Document) -> bool:
    """Whether it is the `spec:` of an OpenStackDeployment, or what stands below that."""
    return not _keys(document).isdisjoint({"spec", *_SPEC_KEYS})


def is_helm_values(document: Document) -> bool:
    return kind_of(document) == HELM_RELEASE or not _keys(document).isdisjoint(_CHART_KEYS)


def _keys(document: Document) -> set[str]:
    """Its top-level keys, unless it is a Kubernetes object."""
    is_plain = isinstance(document.data, dict) and kind_of(document) is None
    return set(document.data) if is_plain else set()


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
