"""A host's new entry, from its old one and what could be read."""

from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any

from novapool.cloud.cluster import LiveNode
from novapool.fleet.hosts import Host, nfd_from_labels
from novapool.fleet.schema import FleetFile
from novapool.importers.discovery.readings import FILE_NAME, NOVA_SUFFIX, Reading

_OWN_LABELS = ("novapool/", "pool.novapool/")


def merged_labels(spec: FleetFile, old: Mapping[str, str], node: LiveNode) -> dict[str, str]:
    """A label that the Node lacks may be a person's, so it goes only if it is declared."""

    def follows(key: str) -> bool:
        patterns = () if key.startswith(_OWN_LABELS) else spec.discovery.labels
        return any(fnmatchcase(key, pattern) for pattern in patterns)

    matches = [each.match for each in spec.pools.values()] + [g.match for g in spec.groups.values()]
    used = {spec.zones.label, *old, *(key for match in matches for key in match)}
    kept = {key: value for key, value in old.items() if not follows(key)}
    return kept | {key: value for key, value in node.labels.items() if key in used or follows(key)}


def has_only_fallbacks(host: Host) -> bool:
    """Whether Nova and the Node's labels can say as much about the CPU as the entry does."""
    names = [PurePosixPath(path).name for path in host.cpu]
    return all(FILE_NAME.fullmatch(name) and name.endswith(NOVA_SUFFIX) for name in names)


def with_libvirt(host: Host, node: LiveNode, reading: Reading, folder: str) -> Host:
    versions = {**reading.versions, "kernel": node.kernel or host.versions.kernel}
    return edited(host, cpu=_paths(reading, folder), nfd=None, versions=versions)


def with_fallbacks(host: Host, node: LiveNode, reading: Reading | None, folder: str) -> Host:
    changes: dict[str, Any] = {}
    if labelled := nfd_from_labels(node.labels):
        changes["nfd"] = labelled
    if reading:
        changes["cpu"] = _paths(reading, folder)
    versions = host.versions.model_dump() | dict(reading.versions if reading else {})
    return edited(
        host, **changes, versions=versions | {"kernel": node.kernel or versions["kernel"]}
    )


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
