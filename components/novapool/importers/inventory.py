"""The hosts of a conversion, from a hosts file, a fleet file or kubectl's list of Nodes."""

from collections.abc import Collection, Sequence
from pathlib import Path

from novapool.cpu import Catalogues
from novapool.fleet.document import Document, KeyPath, read_documents
from novapool.fleet.errors import FleetError, Location, Problem, quotable
from novapool.fleet.hosts import Host, Hosts, is_cpu_label, nfd_from_labels
from novapool.fleet.load import (
    hosts_in,
    is_kubernetes_object,
    is_python,
    read_cpus,
    read_fleet,
    read_named_hosts,
)
from novapool.fleet.model import Labels, Model, ObjectName
from novapool.fleet.validation import validate
from novapool.importers.conversion import some
from novapool.importers.formats import kind_of, objects_in
from novapool.readback.notes import Note, NoteKind
from novapool.readback.objects import dig

COMPUTE_LABEL = "openstack-compute-node"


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
    problems: list[Problem] = []
    read_cpus(hosts, folder, Catalogues.builtin(), lambda key: source.locate(key[1:]), problems)
    if problems:
        raise FleetError(problems)
    files = {file for host in hosts.values() for file in host.cpu}
    absolute = {file: str((folder / file).resolve()) for file in files}
    return {
        name: host.model_copy(update={"cpu": tuple(absolute[file] for file in host.cpu)})
        for name, host in hosts.items()
    }


def _lists_objects(document: Document) -> bool:
    items = (item.data for item in objects_in([document]) if item.data is not document.data)
    return any(isinstance(item, dict) and "metadata" in item for item in items)


def _map_of_hosts(document: Document, folder: Path, notes: list[Note]) -> tuple[Document, Path]:
    data = document.data
    if not (isinstance(data, dict) and "hosts" in data and isinstance(data.get("version"), str)):
        return hosts_in(document), folder
    rest = [quotable(k) for k in data if k not in ("version", "hosts") and not k.startswith("x-")]
    if rest:
        message = f"all of this fleet file but its hosts: {some(rest)}"
        notes.append(Note(NoteKind.LEFT_OUT, message, Location(document.file)))
    if not isinstance(data["hosts"], str):
        return hosts_in(Document(document.file, data["hosts"])), folder
    problems: list[Problem] = []
    hosts, folder = read_named_hosts(document, folder, problems)
    if hosts is None or problems:
        raise FleetError(problems)
    return hosts, folder


class _Metadata(Model):
    name: ObjectName
    labels: Labels


class _Node(Model):
    metadata: _Metadata


def hosts_from_nodes(
    objects: Sequence[Document], matched: Collection[str], notes: list[Note]
) -> dict[str, Host]:
    """The compute nodes. Labels that describe the CPU stay labels only if they are `matched`."""
    nodes = _by_name([document for document in objects if kind_of(document) in ("Node", None)])
    if others := sorted({kind_of(document) or "Node" for document in objects} - {"Node"}):
        message = f"objects beside the Nodes: {some(map(quotable, others))}"
        notes.append(Note(NoteKind.LEFT_OUT, message))
    if any(COMPUTE_LABEL in labels for _, labels in nodes.values()):
        rest = [name for name in nodes if nodes[name][1].get(COMPUTE_LABEL) != "enabled"]
        if rest:
            message = f"Nodes without {COMPUTE_LABEL}=enabled: {some(rest)}"
            notes.append(Note(NoteKind.LEFT_OUT, message))
        for name in rest:
            del nodes[name]
    else:
        message = f"no Node has the label {COMPUTE_LABEL}, so all of them became hosts"
        notes.append(Note(NoteKind.DIFFERENCE, message))
    if dotted := [name for name in nodes if "." in name]:
        message = "set `service` where Nova knows a host by its short name"
        notes.append(Note(NoteKind.GAP, f"{message}: {some(dotted)}"))
    message = (
        "Nodes show no libvirt or QEMU version, and of the CPU at most Node Feature Discovery's "
        "labels; give each host's `virsh domcapabilities` as `cpu` for exact verdicts"
    )
    notes.append(Note(NoteKind.GAP, message))
    return {name: _host(node, labels, matched) for name, (node, labels) in sorted(nodes.items())}


def _by_name(objects: Sequence[Document]) -> dict[str, tuple[Document, dict[str, str]]]:
    nodes: dict[str, tuple[Document, dict[str, str]]] = {}
    problems: list[Problem] = []
    for node in objects:
        wanted = {key: dig(node.data, "metadata", key) for key in ("name", "labels")}
        try:
            metadata = validate(_Node, {"metadata": wanted}, node.locate).metadata
        except FleetError as error:
            problems += error.problems
            continue
        if metadata.name in nodes:
            message = f"the Node {metadata.name} is listed twice"
            problems.append(Problem(node.locate(["metadata", "name"]), message))
        nodes[metadata.name] = (node, metadata.labels)
    if problems:
        raise FleetError(problems)
    return nodes


def _host(node: Document, labels: dict[str, str], matched: Collection[str]) -> Host:
    cpu = nfd_from_labels(labels)
    kept = {k: v for k, v in labels.items() if k in matched or not (cpu and is_cpu_label(k))}
    kernel = ("status", "nodeInfo", "kernelVersion")

    def locate(path: KeyPath) -> Location:
        return node.locate(kernel if path[0] == "versions" else ("metadata", "labels"))

    data = {
        "labels": dict(sorted(kept.items())),
        "nfd": cpu,
        "versions": {"kernel": dig(node.data, *kernel) or None},
    }
    return validate(Host, data, locate)
