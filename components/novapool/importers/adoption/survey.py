"""Describes a running cloud's hosts, aggregates and settings in a fleet file and a hosts file."""

import dataclasses
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from novapool.base.data import without_empty
from novapool.base.words import comment_text, name_some
from novapool.cloud.cluster import Cluster, ForeignPod, foreign_pods
from novapool.cloud.connections import CloudError
from novapool.cloud.libvirt_pods import LibvirtShell, Limits, Progress
from novapool.cloud.nova import Nova
from novapool.fleet import FleetError, fleet_from_data
from novapool.fleet.releases import Release
from novapool.importers.adoption.pods import Configuration, configurations, libvirt_settings
from novapool.importers.discovery.merge import service_names
from novapool.importers.discovery.scan import NovaHosts, scan
from novapool.importers.discovery.store import Store
from novapool.importers.layers import NODE_CERTIFICATE, POOL_LABEL, beyond, shared_by
from novapool.plan.names import FLEET_KEY
from novapool.readback.carry import open_consoles
from novapool.snapshot import LiveAggregate, LiveNode
from novapool.snapshot.pods import Json

HOSTS_FILE = "hosts.yaml"
_HEADER = (
    "Written by `novapool adopt`. `pulumi up` imports the aggregates below, adds one per pool and "
    "per CPU group, and leaves the pods to whatever runs them now."
)

# Of a pod's labels, these differ between the pods of one deployment.
_VARYING = ("controller-revision-hash", "pod-template-generation")


@dataclass
class Adoption:
    keys: Json = field(default_factory=dict)
    """The fleet file's keys, but for its version, name, release and hosts."""
    hosts: dict[str, Json] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def adopt(
    path: Path,
    keys: Mapping[str, Any],
    nova: Nova,
    cluster: Cluster | None,
    selector: Mapping[str, str],
    limits: Limits,
    progress: Progress,
) -> list[str]:
    """`keys` are those that no API tells. Returns the notes that head the file."""
    hosts_file = path.parent / HOSTS_FILE
    for file in (path, hosts_file):
        if file.exists() or path == hosts_file:
            raise FleetError.at(str(file), None, "is taken, and `adopt` overwrites nothing")
    release = fleet_from_data({**keys, "hosts": {}}).release

    known = NovaHosts.of(nova)
    nodes = cluster.nodes() if cluster else {}
    found = survey(known, nova.aggregates(), cluster, nodes, selector, release)
    fleet = fleet_from_data({**keys, **found.keys, "hosts": found.hosts})

    # Nova's facts need no Node, and the selector must add no host that Nova lacks.
    absent = {fleet.node_name(name) for name in fleet.hosts}
    nodes = {name: nodes.get(name) or LiveNode(name, False, {}, {}) for name in absent}
    shell = (
        LibvirtShell.find(cluster, fleet, nodes, limits) if cluster else LibvirtShell(None, limits)
    )
    store = Store(dataclasses.replace(fleet, cpus={}), hosts_file, None)
    facts = scan(fleet, nodes, shell, known, store.folder.name, progress=progress)
    if thin := [name for name, source in facts.sources.items() if source != "libvirt"]:
        found.notes.append(
            f"libvirt was not read on {name_some(thin)}, so many verdicts are unknown until "
            "`novapool discover` reads it"
        )
    store.save(facts.hosts, facts.files)
    path.write_text(_text(keys, found), encoding="utf-8")
    return found.notes


def survey(
    nova: NovaHosts,
    aggregates: Sequence[LiveAggregate],
    cluster: Cluster | None,
    nodes: Mapping[str, LiveNode],
    selector: Mapping[str, str],
    release: Release,
) -> Adoption:
    result = Adoption({"manage_pods": "none"})
    node_of = _take_hosts(result, nova, aggregates, nodes, selector)
    if cluster:
        host_of = {node: host for host, node in node_of.items()}
        pods = list(foreign_pods(cluster, host_of))
        computes = (pod for pod in pods if pod.role == "nova-compute")
        found = configurations(cluster, computes, release)
        _take_settings(result, found, host_of)
        libvirts = (pod for pod in pods if pod.role == "libvirt")
        _take_libvirt(result, libvirt_settings(cluster, libvirts, result.notes), found)
        discovery = {"selector": dict(selector), "libvirt_pods": _libvirt_pods(pods)}
        result.keys["discovery"] = without_empty(discovery)
    else:
        _take_settings(result, [], {})
    result.keys["aggregates"] = {
        aggregate.name: _aggregate(aggregate, sorted(aggregate.members & result.hosts.keys()))
        for aggregate in sorted(aggregates, key=lambda aggregate: aggregate.name)
        if FLEET_KEY not in aggregate.metadata and not aggregate.members.isdisjoint(result.hosts)
    }
    names = {aggregate.name for aggregate in aggregates}
    if others := sorted(names - result.keys["aggregates"].keys()):
        result.notes.append(f"aggregates without any of the hosts stay out: {name_some(others)}")
    result.keys = without_empty(result.keys)
    return result


def _take_hosts(
    result: Adoption,
    nova: NovaHosts,
    aggregates: Sequence[LiveAggregate],
    nodes: Mapping[str, LiveNode],
    selector: Mapping[str, str],
) -> dict[str, str]:
    """Hosts are named as Nova's services are. Returns the Node of each that has one."""
    matched = service_names({node: node for node in nodes}, nova.services, nova.aliases)
    node_of = {service: node for node, service in matched.items()}
    owners = {
        member: aggregate.metadata[FLEET_KEY]
        for aggregate in aggregates
        if FLEET_KEY in aggregate.metadata
        for member in aggregate.members
    }
    left_out = defaultdict(list)
    for name in sorted(nova.services):
        hypervisor, node = nova.hypervisors.get(name, {}), node_of.get(name)
        if selector and not (node and selector.items() <= nodes[node].labels.items()):
            left_out["no Node of theirs matches the selector"].append(name)
        elif hypervisor.get("hypervisor_type") == "ironic":
            left_out["they serve bare metal"].append(name)
        elif name in owners:
            left_out[f"they belong to the fleet {owners[name]!r}"].append(name)
        else:
            facts = {"node": node, "compute_id": hypervisor.get("id")}
            if node == name.lower():
                del facts["node"]
            result.hosts[name] = without_empty(facts)
    result.notes += (f"hosts stay out, as {why}: {name_some(n)}" for why, n in left_out.items())
    if not result.hosts:
        raise CloudError("; ".join(["Nova has no compute host to adopt", *result.notes]))
    for what, lacking in (
        ("no Node was found", [name for name in result.hosts if nodes and name not in node_of]),
        ("Nova lists no compute id", [n for n in result.hosts if n not in nova.hypervisors]),
    ):
        if lacking:
            result.notes.append(f"{what} for {name_some(lacking)}")
    return {name: node for name, node in node_of.items() if name in result.hosts}


def _take_settings(
    result: Adoption, found: Sequence[Configuration], host_of: Mapping[str, str]
) -> None:
    """Equal settings make a pool, and what all pools share becomes the defaults."""
    pools: dict[str, Json] = {}
    pool_of: dict[str, str] = {}
    owners: dict[str, set[str]] = defaultdict(set)
    for conf in sorted(found, key=lambda conf: -len(conf.nodes)):
        for note in conf.notes:
            owners[note].add(conf.owner)
        if conf.settings is None:
            continue
        name = next((name for name, settings in pools.items() if settings == conf.settings), None)
        name = name or _pool_name(conf.owner, pools)
        pools[name] = conf.settings
        pool_of |= {host_of[node]: name for node in conf.nodes}
        if result.keys.setdefault("control_plane", conf.control_plane) != conf.control_plane:
            result.notes.append(f"{conf.owner} has another control plane, as another cell does")
    result.notes += (f"{name_some(sorted(names))}: {note}" for note, names in owners.items())
    if unread := [name for name in result.hosts if name not in pool_of]:
        result.notes.append(
            f"no nova.conf was read for {name_some(unread)}: verdicts assume novapool's defaults "
            "until you state their `vcpu_type` and `images`. Do so before a hand-over"
        )
    shared = {} if unread else shared_by(list(pools.values()))
    result.keys["defaults"] = shared
    if len(pools) == 1 and not unread:
        return
    result.keys["pools"] = {
        name: {"match": {POOL_LABEL: name}} | beyond(shared, pool) for name, pool in pools.items()
    }
    for host, name in pool_of.items():
        result.hosts[host]["labels"] = {POOL_LABEL: name}


def _take_libvirt(result: Adoption, settings: Json, computes: Sequence[Configuration]) -> None:
    if any(compute.migrates_by_tls for compute in computes):
        settings = {"qemu_certificate": "node", **settings}
        result.notes.append(NODE_CERTIFICATE)
    result.keys["libvirt"] = settings
    layers = [compute.settings for compute in computes if compute.settings]
    if note := open_consoles(layers, "vnc_tls" in settings):
        result.notes.append(note)


def _pool_name(owner: str, taken: Mapping[str, object]) -> str:
    words = owner.partition("/")[2].removeprefix("nova-compute").replace(".", "-")
    stem = re.sub(r"^default$", "", words[:40].strip("-")) or "main"
    names = (stem, *(f"{stem}-{number}" for number in range(2, len(taken) + 2)))
    return next(name for name in names if name not in taken)


def _libvirt_pods(pods: Sequence[ForeignPod]) -> Json | None:
    places = Counter((p.namespace, p.container["name"]) for p in pods if p.role == "libvirt")
    if not places:
        return None
    (namespace, container), _ = places.most_common(1)[0]
    first, *others = (
        pod.pod["metadata"].get("labels", {}).items()
        for pod in pods
        if (pod.namespace, pod.container["name"]) == (namespace, container)
    )
    shared = {k: v for k, v in sorted(set(first).intersection(*others)) if k not in _VARYING}
    return {"namespace": namespace, "selector": shared, "container": container} if shared else None


def _aggregate(aggregate: LiveAggregate, hosts: list[str]) -> Json:
    metadata = dict(sorted(aggregate.metadata.items()))
    return without_empty({"zone": aggregate.zone, "metadata": metadata, "hosts": hosts})


def _text(keys: Mapping[str, Any], found: Adoption) -> str:
    lines = textwrap.wrap(_HEADER, 98)
    for note in found.notes:
        printable = comment_text(note)
        lines += textwrap.wrap(f"- {printable}", 98, subsequent_indent="  ", break_on_hyphens=False)
    data = {**keys, "hosts": HOSTS_FILE, **found.keys}
    return "".join(f"# {line}\n" for line in lines) + yaml.safe_dump(data, sort_keys=False)
