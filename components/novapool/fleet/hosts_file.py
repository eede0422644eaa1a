"""Finds the map of hosts in a file of its own."""

from novapool.fleet.document import Document
from novapool.fleet.errors import FleetError


def hosts_in(document: Document) -> Document:
    """The hosts alone: without the `x-` keys that hold anchors, or a `hosts:` line above them."""
    data = document.data
    if data is None:
        # A truncated file must not read as "remove every host".
        raise FleetError.at(document.file, None, "is empty; for no hosts, write `{}`")
    if not isinstance(data, dict):
        return document
    if is_kubernetes_object(data):
        message = "is a Kubernetes object, not a map of hosts; `novapool import-mosk` reads Nodes"
        raise FleetError.at(document.file, 1, message)
    # A host may be called x-01, so the prefix alone does not make a key a template.
    document = document.without({key for key in document.anchored if key.startswith("x-")})
    if list(document.data) == ["hosts"]:
        return hosts_in(Document(document.file, document.data["hosts"]))
    return document


def is_kubernetes_object(data: object) -> bool:
    return isinstance(data, dict) and isinstance(data.get("kind"), str)
