"""Matches Nodes and Nova's services to hosts, and merges what was read into their entries."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any

from novapool.fleet import Fleet
from novapool.fleet.hosts import Host, nfd_from_labels
from novapool.fleet.schema import FleetFile
from novapool.render.labels import FLEET_LABEL, HOST_ANNOTATION
from novapool.snapshot import LiveNode
from novapool.snapshot.readings import FILE_NAME, NOVA_SUFFIX, Reading

_OWN_LABELS = ("novapool/", "pool.novapool/")


def new_hosts(fleet: Fleet, nodes: Mapping[str, LiveNode]) -> tuple[dict[str, str], dict[str, str]]:
    """The Nodes of the hosts to add, by the hosts' names, and why other selected Nodes stay out."""
    wanted = fleet.spec.discovery.selector
    known = {fleet.node_name(name) for name in fleet.hosts}
    added: dict[str, str] = {}
    refused = {}
    for node in sorted(nodes.keys() - known) if wanted else ():
        labels = nodes[node].labels
        if not wanted.items() <= labels.items():
            continue
        name = nodes[node].annotations.get(HOST_ANNOTATION, node)
        if (owner := labels.get(FLEET_LABEL, fleet.name)) != fleet.name:
            refused[node] = f"they belong to the fleet {owner!r}"
        elif name in fleet.hosts or name in added:
            refused[node] = "a host of that name is on another Node"
        else:
            added[name] = node
    return added, refused


def service_names(
    hosts: Mapping[str, str], services: Collection[str], hypervisors: Mapping[str, str]
) -> dict[str, str]:
    """For these hosts (with their Nodes), the one of `services` that can only be theirs.

    `hypervisors` gives the service of each hypervisor's name. Two full names in different domains
    are two machines, and a short name that several could bear is nobody's.
    """
    aliases: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for alias, service in (*((name, name) for name in services), *hypervisors.items()):
        if service in services:
            aliases[alias.lower().partition(".")[0]].add((alias.lower(), service))
    found = {}
    for host, node in hosts.items():
        near = [
            (name, alias, service)
            for name in {host.lower(), node}
            for alias, service in aliases.get(name.partition(".")[0], ())
        ]
        exact = {service for name, alias, service in near if name == alias}
        loose = {service for name, alias, service in near if "." not in name or "." not in alias}
        if len(candidates := exact or loose) == 1:
            found[host] = candidates.pop()
    claims = Counter(found.values())
    return {host: service for host, service in found.items() if claims[service] == 1}


def merged_labels(spec: FleetFile, old: Mapping[str, str], node: LiveNode) -> dict[str, str]:
    """A label that the Node lacks may be a person's, so it goes only if it is declared."""

    def follows(key: str) -> bool:
        patterns = () if key.startswith(_OWN_LABELS) else spec.discovery.labels
        return any(fnmatchcase(key, pattern) for pattern in patterns)

    matches = [pool.match for pool in spec.pools.values()] + [g.match for g in spec.groups.values()]
    used = {spec.zones.label, *old, *(key for match in matches for key in match)}
    kept = {key: value for key, value in old.items() if not follows(key)}
    return kept | {key: value for key, value in node.labels.items() if key in used or follows(key)}


def has_only_fallbacks(host: Host) -> bool:
    """Whether Nova and the Node's labels can say as much about the CPU as the entry does."""
    names = [PurePosixPath(path).name for path in host.cpu]
    return all(FILE_NAME.fullmatch(name) and name.endswith(NOVA_SUFFIX) for name in names)


def with_libvirt(host: Host, node: LiveNode, reading: Reading, folder: str) -> Host:
    versions = {**reading.versions, "kernel": node.kernel or host.versions.kernel}
    cpu, driver = _paths(reading, folder), reading.security_driver
    return edited(host, cpu=cpu, nfd=None, versions=versions, security_driver=driver)


def with_fallbacks(host: Host, node: LiveNode, reading: Reading | None, folder: str) -> Host:
    changes: dict[str, Any] = {}
    if labelled := nfd_from_labels(node.labels):
        changes["nfd"] = labelled
    if reading:
        changes["cpu"] = _paths(reading, folder)
    versions = host.versions.model_dump() | dict(reading.versions if reading else {})
    versions["kernel"] = node.kernel or versions["kernel"]
    return edited(host, **changes, versions=versions)


def with_images(host: Host, running: Mapping[str, str], in_use: Collection[str]) -> Host:
    """A tag that no pod reports now keeps its digest for as long as the fleet names it."""
    kept = {tag: digest for tag, digest in host.images.items() if tag in in_use}
    return host if {**kept, **running} == host.images else edited(host, images={**kept, **running})


def edited(host: Host, **changes: Any) -> Host:
    return Host.model_validate(host.model_dump() | changes)


def differences(old: Host, new: Host) -> list[str]:
    """What changed, in words that are the same for all the hosts with that change."""
    found = [] if (old.cpu, old.nfd) == (new.cpu, new.nfd) else ["CPU"]
    for before, after, prefix in (
        (old.versions.model_dump(), new.versions.model_dump(), ""),
        ({"driver": old.security_driver}, {"driver": new.security_driver}, "security "),
        (old.labels, new.labels, "label "),
        (old.images, new.images, "image "),
    ):
        found += (
            f"{prefix}{key} {before.get(key) or '(none)'} -> {after.get(key) or '(none)'}"
            for key in sorted(before.keys() | after.keys())
            if before.get(key) != after.get(key)
        )
    return found if old.service == new.service else [*found, "Nova's name"]


def _paths(reading: Reading, folder: str) -> list[str]:
    return [f"{folder}/{name}" for name in reading.files]
