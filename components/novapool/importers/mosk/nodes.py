"""Hosts from the output of `kubectl get nodes`."""

from collections.abc import Collection, Sequence
from typing import Any

from novapool.fleet.document import Document, KeyPath
from novapool.fleet.errors import FleetError, Location, Problem, quotable
from novapool.fleet.hosts import Host, is_cpu_label, nfd_from_labels
from novapool.fleet.model import Labels, Model, ObjectName
from novapool.fleet.validation import validate
from novapool.importers.mosk.notes import Kind, Note, some
from novapool.importers.mosk.objects import kind_of

COMPUTE_LABEL = "openstack-compute-node"


class _Metadata(Model):
    name: ObjectName
    labels: Labels


class _Node(Model):
    metadata: _Metadata


def hosts_from_nodes(
    objects: Sequence[Document], matched: Collection[str], notes: list[Note]
) -> dict[str, Host]:
    """The compute nodes. Labels that describe the CPU stay labels only if they are `matched`."""
    nodes = _by_name([each for each in objects if kind_of(each) in ("Node", None)])
    if others := sorted({kind_of(each) or "Node" for each in objects} - {"Node"}):
        notes.append(
            Note(Kind.LEFT_OUT, f"objects beside the Nodes: {some(map(quotable, others))}")
        )
    if any(COMPUTE_LABEL in labels for _, labels in nodes.values()):
        rest = [name for name in nodes if nodes[name][1].get(COMPUTE_LABEL) != "enabled"]
        if rest:
            notes.append(
                Note(Kind.LEFT_OUT, f"Nodes without {COMPUTE_LABEL}=enabled: {some(rest)}")
            )
        for name in rest:
            del nodes[name]
    else:
        message = f"no Node has the label {COMPUTE_LABEL}, so all of them became hosts"
        notes.append(Note(Kind.DIFFERENCE, message))
    if dotted := [name for name in nodes if "." in name]:
        message = f"set `service` where Nova knows a host by its short name: {some(dotted)}"
        notes.append(Note(Kind.GAP, message))
    message = (
        "Nodes show no libvirt or QEMU version, and of the CPU at most Node Feature Discovery's "
        "labels; give each host's `virsh domcapabilities` as `cpu` for exact verdicts"
    )
    notes.append(Note(Kind.GAP, message))
    return {name: _host(node, labels, matched) for name, (node, labels) in sorted(nodes.items())}


def _by_name(objects: Sequence[Document]) -> dict[str, tuple[Document, dict[str, str]]]:
    nodes: dict[str, tuple[Document, dict[str, str]]] = {}
    problems: list[Problem] = []
    for node in objects:
        wanted = {key: _at(node.data, "metadata", key) for key in ("name", "labels")}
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
        "versions": {"kernel": _at(node.data, *kernel) or None},
    }
    return validate(Host, data, locate)


def _at(data: Any, *path: str) -> Any:
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return data
