"""The hosts of a conversion, from a hosts file, a fleet file or kubectl's list of Nodes."""

from collections.abc import Collection
from pathlib import Path

from novapool.cpu import Catalogues
from novapool.fleet.document import Document, KeyPath, read_documents
from novapool.fleet.errors import FleetError, Location, Problem, quotable
from novapool.fleet.hosts import Host, Hosts
from novapool.fleet.load import (
    hosts_in,
    is_kubernetes_object,
    is_python,
    read_cpus,
    read_fleet,
    read_named_hosts,
)
from novapool.fleet.model import Model
from novapool.fleet.validation import validate
from novapool.importers.mosk.nodes import hosts_from_nodes
from novapool.importers.mosk.notes import Kind, Note, some
from novapool.importers.mosk.objects import objects_in


class _HostsOnly(Model):
    hosts: Hosts


def read_inventory(path: Path, matched: Collection[str], notes: list[Note]) -> dict[str, Host]:
    """Hosts whose `cpu` paths are absolute, so that the result can be saved in any folder."""
    documents = [read_fleet(path)] if is_python(path) else read_documents(path)
    first = documents[0] if documents else Document(str(path), None)
    folder = Path(first.file).parent
    if is_kubernetes_object(first.data) or _lists_objects(first):
        hosts = hosts_from_nodes(objects_in(documents), matched, notes)
        if not hosts:
            message = "lists no compute Node; save `kubectl get nodes -o yaml`"
            raise FleetError.at(first.file, None, message)
        source = Document(first.file, None)
    elif len(documents) > 1:
        raise FleetError.at(first.file, None, f"holds {len(documents)} documents; expected one")
    else:
        source, folder = _map_of_hosts(first, folder, notes)
        hosts = validate(_HostsOnly, {"hosts": source.data}, lambda p: source.locate(p[1:])).hosts

    def locate(key: KeyPath) -> Location:
        return source.locate(key[1:])

    problems: list[Problem] = []
    read_cpus(hosts, folder, Catalogues.builtin(), locate, problems)
    if problems:
        raise FleetError(problems)
    files = {file for host in hosts.values() for file in host.cpu}
    absolute = {file: str((folder / file).resolve()) for file in files}
    return {
        name: host.model_copy(update={"cpu": tuple(absolute[file] for file in host.cpu)})
        for name, host in hosts.items()
    }


def _lists_objects(document: Document) -> bool:
    items = (each.data for each in objects_in([document]) if each.data is not document.data)
    return any(isinstance(item, dict) and "metadata" in item for item in items)


def _map_of_hosts(document: Document, folder: Path, notes: list[Note]) -> tuple[Document, Path]:
    data = document.data
    if not (isinstance(data, dict) and "hosts" in data and isinstance(data.get("version"), str)):
        return hosts_in(document), folder
    rest = [quotable(k) for k in data if k not in ("version", "hosts") and not k.startswith("x-")]
    if rest:
        message = f"all of this fleet file but its hosts: {some(rest)}"
        notes.append(Note(Kind.LEFT_OUT, message, Location(document.file)))
    if not isinstance(data["hosts"], str):
        return hosts_in(Document(document.file, data["hosts"])), folder
    problems: list[Problem] = []
    hosts, folder = read_named_hosts(document, folder, problems)
    if hosts is None or problems:
        raise FleetError(problems)
    return hosts, folder
