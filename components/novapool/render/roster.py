"""Each pool's list of hosts, and the labels and annotations that it asks for on their Nodes.

Pulumi applies the lists, so a preview shows which hosts move. The runner then marks the Nodes.
"""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from novapool.fleet.settings import X86
from novapool.node import layout
from novapool.plan import HostPlan, Plan
from novapool.plan.model import per_plan
from novapool.plan.names import group_trait
from novapool.render import labels
from novapool.render.objects import Manifest, manifest

_PREFIX, _IDLE, _ARCH = "novapool/", "libvirt-only", "arch"
_NAMES = (labels.HOST_ANNOTATION, layout.SERVICE_ANNOTATION)
_ANNOTATIONS = (
    *_NAMES,
    layout.COMPUTE_ID_ANNOTATION,
    layout.GROUP_TRAIT_ANNOTATION,
    layout.ACKNOWLEDGED_ANNOTATION,
    layout.REGISTERS_ANNOTATION,
)


class Entry(NamedTuple):
    """What a Node of the fleet is marked with."""

    pool: str | None
    """The id of the pool that runs nova-compute there, if any does."""
    annotations: Mapping[str, str]
    arch: str = X86
    """Which libvirt DaemonSet runs there."""

    @property
    def host(self) -> str:
        return self.annotations.get(labels.HOST_ANNOTATION, "")

    @property
    def service(self) -> str:
        return self.annotations.get(layout.SERVICE_ANNOTATION, "")

    @classmethod
    def on(cls, fleet: str, marks: Mapping[str, str], notes: Mapping[str, str]) -> "Entry | None":
        """From a Node's labels and annotations. None if it is not the fleet's."""
        ours = {key: notes[key] for key in _ANNOTATIONS if key in notes}
        owner, arch = labels.member_of(marks)
        return cls(marks.get(labels.pool_label(fleet)), ours, arch) if owner == fleet else None


def node_metadata(fleet: str, entry: Entry | None) -> Manifest:
    if entry is None:
        return {"labels": {}, "annotations": {}}
    pool = {labels.pool_label(fleet): entry.pool} if entry.pool else {}
    member = {labels.FLEET_LABEL: labels.membership(fleet, entry.arch)}
    return {"labels": member | pool, "annotations": dict(entry.annotations)}


def is_mark(key: str) -> bool:
    """Whether a Node's label or annotation is one that a fleet puts there."""
    return key in (labels.FLEET_LABEL, *_ANNOTATIONS) or key.startswith(labels.pool_label(""))


def render_node(plan: Plan, host: HostPlan) -> Manifest:
    metadata = node_metadata(plan.fleet.name, _entry(plan, host))
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": host.node, **metadata}}


@per_plan
def entries(plan: Plan) -> Mapping[str, Entry]:
    """By Node, for the hosts that get the fleet's pods."""
    return {host.node: _entry(plan, host) for host in plan.hosts.values() if host.managed}


def _entry(plan: Plan, host: HostPlan) -> Entry:
    annotations = {labels.HOST_ANNOTATION: host.name, layout.SERVICE_ANNOTATION: host.service}
    if host.facts.compute_id:
        annotations[layout.COMPUTE_ID_ANNOTATION] = host.facts.compute_id
    if host.group:
        annotations[layout.GROUP_TRAIT_ANNOTATION] = group_trait(host.group)
    if host.runs_compute and (earlier := _acknowledged_backends(plan, host)):
        annotations[layout.ACKNOWLEDGED_ANNOTATION] = " ".join(earlier)
    pool = plan.pools[host.pool]
    if host.runs_compute and (host.zone or pool.isolated):
        annotations[layout.REGISTERS_ANNOTATION] = "disabled"
    return Entry(pool.id if host.runs_compute else None, annotations, pool.arch)


def _acknowledged_backends(plan: Plan, host: HostPlan) -> list[str]:
    """Where guests' disks may be, although the host's pool keeps them elsewhere."""
    given = [e for e in plan.fleet.spec.acknowledge if e.change == "backend"]
    own = given and plan.pools[host.pool].settings.images.identity
    return sorted({e.old for e in given if e.old and e.new == own and host.name in e.hosts})


def render_roster(plan: Plan, pool: str) -> Manifest:
    """A ConfigMap with one key for each Node. No pod mounts it."""
    fleet, planned, data = plan.fleet, plan.pools[pool], {}
    for node in (plan.hosts[name].node for name in planned.hosts if plan.hosts[name].managed):
        entry = entries(plan)[node]
        # A name that is the Node's own is left out, which halves the size of a usual list.
        told = ((k, v) for k, v in entry.annotations.items() if not (k in _NAMES and v == node))
        words = {key.removeprefix(_PREFIX): value for key, value in told}
        if entry.arch != X86:
            words[_ARCH] = entry.arch
        data[node] = json.dumps(words if entry.pool else {**words, _IDLE: True})
    marks = {
        labels.FLEET_LABEL: fleet.name,
        labels.COMPONENT_LABEL: labels.ROSTER,
        labels.POOL_OBJECT_LABEL: planned.id,
    }
    name = f"{fleet.name}-{labels.ROSTER}-{planned.id}"
    return manifest("v1", "ConfigMap", name, fleet.namespace, marks, data=data)


def is_roster(config_map: Manifest) -> bool:
    marks = config_map["metadata"].get("labels") or {}
    is_owned = labels.FLEET_LABEL in marks and labels.POOL_OBJECT_LABEL in marks
    return is_owned and marks.get(labels.COMPONENT_LABEL) == labels.ROSTER


def entries_in(config_maps: Iterable[Manifest]) -> dict[str, Entry]:
    """By Node. One that two pools list, after an `up` that did not finish, is left out, and so
    is one whose entry is damaged. The next `up` writes the lists again."""
    found = []
    for roster in filter(is_roster, config_maps):
        pool = roster["metadata"]["labels"][labels.POOL_OBJECT_LABEL]
        for node, text in (roster.get("data") or {}).items():
            if (words := _words(text)) is None:
                continue
            runs_in = None if words.pop(_IDLE, False) else pool
            arch = words.pop(_ARCH, X86)
            notes = dict.fromkeys(_NAMES, node) | {_PREFIX + k: v for k, v in words.items()}
            found.append((node, Entry(runs_in, notes, arch)))
    listings = Counter(node for node, _ in found)
    return {node: entry for node, entry in found if listings[node] == 1}


def _words(text: str) -> Manifest | None:
    try:
        words = json.loads(text)
    except ValueError:
        return None
    return words if isinstance(words, dict) else None
