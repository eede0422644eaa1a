"""Brings a fleet's hosts file up to date with its cluster and its cloud."""

import datetime
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from novapool.cloud.cluster import Cluster
from novapool.cloud.libvirt_pods import LibvirtShell, Limits, Progress
from novapool.cloud.nova import Nova
from novapool.importers.discovery.images import read_cpu_maps, running_digests
from novapool.importers.discovery.merge import differences
from novapool.importers.discovery.scan import NovaHosts, Scan, Source, scan
from novapool.importers.discovery.store import Store
from novapool.plan import build_plan
from novapool.rules.catalogue import waive
from novapool.rules.images import image_unpinned
from novapool.rules.model import Finding, Severity, errors_in
from novapool.rules.outcomes import CPU_MAP_UNREAD


class Discovered(NamedTuple):
    file: Path
    is_new_file: bool
    added: Sequence[str]
    changed: Mapping[str, Sequence[str]]
    """What differs, by host."""
    sources: Mapping[str, Source]
    cpu_maps: Mapping[str, str]
    """The folder that holds each image's copy."""
    findings: Sequence[Finding]


def discover(
    store: Store,
    cluster: Cluster,
    connect_to_nova: Callable[[], Nova],
    limits: Limits,
    progress: Progress,
    *,
    cpu_map: bool,
    thin_zones: bool,
    dry_run: bool,
) -> Discovered:
    nodes, old = cluster.nodes(), store.fleet.hosts
    shell = LibvirtShell.find(cluster, store.fleet, nodes, limits)
    found = scan(
        store.fleet,
        nodes,
        shell,
        NovaHosts.read(connect_to_nova),
        store.folder.name,
        digests=running_digests(cluster, store.fleet),
        thin_zones=thin_zones,
        progress=progress,
    )
    found.findings += _unpinned(store, found)
    if not dry_run:
        store.save(found.hosts, found.files)
    cpu_maps = _copy_cpu_maps(store, shell, found, dry_run) if cpu_map else {}
    return Discovered(
        file=store.path,
        is_new_file=store.text is None,
        added=[name for name in found.hosts if name not in old],
        changed={
            name: differences(old[name], host)
            for name, host in found.hosts.items()
            if old.get(name, host) != host
        },
        sources=found.sources,
        cpu_maps=cpu_maps,
        findings=found.findings,
    )


def _unpinned(store: Store, found: Scan) -> list[Finding]:
    """What `check` will refuse because of the new digests. Here it is only a warning."""
    spec = store.fleet.spec.model_copy(update={"hosts": found.hosts})
    plan = build_plan(replace(store.fleet, spec=spec))
    refused = errors_in(waive(image_unpinned(plan), plan, datetime.date.today()))
    return [replace(finding, severity=Severity.WARNING) for finding in refused]


def _copy_cpu_maps(store: Store, shell: LibvirtShell, found: Scan, dry_run: bool) -> dict[str, str]:
    maps, failures = read_cpu_maps(shell, found.read)
    for image, why in (failures if found.read else {"any image": "no libvirt answered"}).items():
        message = f"no cpu_map was copied from {image}: {why}"
        found.findings.append(CPU_MAP_UNREAD(message))
    return {
        image: str(store.folder / copy.name if dry_run else store.save_cpu_map(*copy))
        for image, copy in sorted(maps.items())
    }
