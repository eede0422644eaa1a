"""Writes an adopted cloud's fleet file, its hosts file and their CPUs."""

import dataclasses
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from novapool.base.words import comment_text, name_some
from novapool.cloud.cluster import Cluster, LiveNode
from novapool.cloud.libvirt_pods import LibvirtShell, Limits, Progress
from novapool.cloud.nova import Nova
from novapool.fleet import FleetError, fleet_from_data
from novapool.importers.adoption.survey import Adoption, survey
from novapool.importers.discovery.scan import NovaHosts, scan
from novapool.importers.discovery.store import Store

HOSTS_FILE = "hosts.yaml"
_HEADER = (
    "Written by `novapool adopt`. `pulumi up` imports the aggregates below, adds one per pool and "
    "per CPU group, and leaves the pods to whatever runs them now."
)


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
    for each in (path, hosts_file):
        if each.exists() or path == hosts_file:
            raise FleetError.at(str(each), None, "is taken, and `adopt` overwrites nothing")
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


def _text(keys: Mapping[str, Any], found: Adoption) -> str:
    lines = textwrap.wrap(_HEADER, 98)
    for note in found.notes:
        printable = comment_text(note)
        lines += textwrap.wrap(f"- {printable}", 98, subsequent_indent="  ", break_on_hyphens=False)
    data = {**keys, "hosts": HOSTS_FILE, **found.keys}
    return "".join(f"# {line}\n" for line in lines) + yaml.safe_dump(data, sort_keys=False)
