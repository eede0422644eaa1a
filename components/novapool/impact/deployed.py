"""What Kubernetes objects, live or rendered, say is deployed, and which changes harm guests."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from novapool.fleet.schema import ChangeKind
from novapool.fleet.settings import X86
from novapool.node.layout import SERVICE_ANNOTATION
from novapool.plan import Plan
from novapool.render import Workload, labels, render_node
from novapool.render.libvirt import render_libvirts
from novapool.render.objects import Manifest


class DeployedHost(NamedTuple):
    name: str
    service: str
    pool: str | None
    """The pool's id. None where only libvirt runs."""
    arch: str | None = None
    """That of its libvirt's DaemonSet. None for a Node that has lost its labels."""


class DeployedDaemonSet(NamedTuple):
    name: str
    namespace: str
    selector: Mapping[str, str]
    storage: str | None


@dataclass(frozen=True)
class Deployed:
    hosts: Mapping[str, DeployedHost]
    """By Node."""
    daemon_sets: Mapping[str | None, DeployedDaemonSet]
    """By pool id; libvirt's are under `libvirt_key`."""
    external: frozenset[str] = frozenset()
    """The Nodes of hosts that stay in the fleet, with someone else's pods."""


def libvirt_key(arch: str | None) -> str | None:
    """No pool's id has a dot."""
    return None if arch in (None, X86) else f".{arch}"


def deployed_in(fleet: str, objects: Iterable[Manifest]) -> Deployed:
    hosts, daemon_sets = {}, {}
    for item in objects:
        metadata = item["metadata"]
        name, marks = metadata["name"], metadata.get("labels", {})
        notes = metadata.get("annotations", {})
        owner, arch = labels.member_of(marks)
        if owner != fleet:
            continue
        if item["kind"] == "Node":
            hosts[name] = DeployedHost(
                notes.get(labels.HOST_ANNOTATION, name),
                notes.get(SERVICE_ANNOTATION, name),
                marks.get(labels.pool_label(fleet)),
                arch,
            )
        elif item["kind"] == "DaemonSet":
            key = marks.get(labels.POOL_OBJECT_LABEL) or libvirt_key(marks.get(labels.ARCH_LABEL))
            daemon_sets[key] = DeployedDaemonSet(
                name,
                metadata["namespace"],
                item["spec"]["selector"].get("matchLabels", {}),
                notes.get(labels.STORAGE_ANNOTATION),
            )
    return Deployed(hosts, daemon_sets)


def deployed_by(plan: Plan, pools: Iterable[Workload]) -> Deployed:
    """What would be deployed after an `up` of the plan, whose rendered pools these are."""
    daemon_sets = (workload.daemon_set for workload in (*render_libvirts(plan).values(), *pools))
    nodes = (render_node(plan, host) for host in plan.hosts.values() if host.managed)
    found = deployed_in(plan.fleet.name, [*daemon_sets, *nodes])
    external = frozenset(host.node for host in plan.hosts.values() if not host.managed)
    return Deployed(found.hosts, found.daemon_sets, external)


class GuardedChange(NamedTuple):
    kind: ChangeKind
    host: str
    service: str
    """The name under which Nova holds the host's guests now."""
    old: str = ""
    new: str = ""


def guarded_changes(old: Deployed, new: Deployed) -> list[GuardedChange]:
    found = []
    for node, host in old.hosts.items():
        after = new.hosts.get(node)
        if after is None:
            kind: ChangeKind = "hand-back" if node in new.external else "remove-host"
            found.append(GuardedChange(kind, host.name, host.service))
            continue
        changes: set[tuple[ChangeKind, str, str]] = set()
        if host.service != after.service and host.pool:
            changes.add(("rename", host.service, after.service))
        if host.pool and host.pool not in new.daemon_sets:
            changes.add(("remove-pool", host.pool, after.pool or "no pool"))
        was, becomes = old.daemon_sets.get(host.pool), new.daemon_sets.get(after.pool)
        if was and becomes and was.storage and becomes.storage and was.storage != becomes.storage:
            changes.add(("backend", was.storage, becomes.storage))
        if host.arch and after.arch and host.arch != after.arch:
            changes.add(("architecture", host.arch, after.arch))
        for pool in {libvirt_key(host.arch), host.pool}:
            if replaced(old, new, pool):
                namespaces = old.daemon_sets[pool].namespace, new.daemon_sets[pool].namespace
                changes.add(("replace", *namespaces))
        found += (GuardedChange(kind, after.name, host.service, *v) for kind, *v in sorted(changes))
    return found


def replaced(old: Deployed, new: Deployed, pool: str | None) -> bool:
    """Whether the DaemonSet under this key cannot be updated in place."""
    before, after = old.daemon_sets.get(pool), new.daemon_sets.get(pool)
    fixed = attrgetter("name", "namespace", "selector")
    return bool(before and after and fixed(before) != fixed(after))
