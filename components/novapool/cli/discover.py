"""`novapool discover`: the hosts' facts, read from the cluster and from Nova."""

import datetime
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from novapool.base.words import count, printable
from novapool.cli import live, output

if TYPE_CHECKING:
    from novapool.cloud.libvirt_pods import LibvirtShell
    from novapool.importers.discovery.scan import Scan
    from novapool.importers.discovery.store import Store
    from novapool.plan import Finding


def discover(
    fleet: live.FleetArgument = None,
    stack: live.StackOption = None,
    to: Annotated[
        Path | None, typer.Option("--output", help="The hosts file, if not the fleet's own.")
    ] = None,
    cpu_map: Annotated[
        bool, typer.Option("--cpu-map", help="Also copy each libvirt image's CPU models.")
    ] = False,
    thin_zones: Annotated[
        bool,
        typer.Option(
            "--thin-zones", help="Under `zones: {by: cpu}`, accept facts that are not libvirt's."
        ),
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Write nothing.")] = False,
    parallel: live.ParallelOption = 16,
    timeout: live.TimeoutOption = 60,
    as_json: output.JsonOption = False,
) -> None:
    """Write the hosts file from the Nodes, their libvirt pods and Nova. It changes none of them."""
    from novapool.cloud.cluster import Cluster
    from novapool.cloud.libvirt_pods import LibvirtShell, Limits
    from novapool.cloud.nova import Nova
    from novapool.importers.discovery.merge import differences
    from novapool.importers.discovery.readings import running_digests
    from novapool.importers.discovery.scan import NovaHosts, scan
    from novapool.importers.discovery.store import Store

    with live.refusing():
        store = Store.open(live.fleet_file(fleet, stack), to)
        kubernetes, openstack = live.connections(stack)
        cluster = Cluster(kubernetes)
        nodes = cluster.nodes()
        shell = LibvirtShell.find(cluster, store.fleet, nodes, Limits(parallel, timeout))
        found = scan(
            store.fleet,
            nodes,
            shell,
            NovaHosts.read(lambda: Nova(openstack)),
            store.folder.name,
            digests=running_digests(cluster, store.fleet),
            thin_zones=thin_zones,
            progress=live.progress("reading libvirt"),
        )
        found.findings += _unpinned(store, found)
        if not dry_run:
            store.save(found.hosts, found.files)
        maps = _copy_cpu_maps(store, shell, found, dry_run) if cpu_map else {}

    old = store.fleet.hosts
    report: dict[str, Any] = {
        "file": str(store.path),
        "added": [name for name in found.hosts if name not in old],
        "changed": {
            name: differences(old[name], host)
            for name, host in found.hosts.items()
            if old.get(name, host) != host
        },
        "sources": found.sources,
        "cpu_maps": maps,
    }
    if as_json:
        output.print_json(report | {"findings": [each.to_json() for each in found.findings]})
    else:
        output.print_findings(found.findings)
        _print(report, dry_run, is_new=store.text is None)
    if any(each.severity == "error" for each in found.findings):
        raise typer.Exit(output.EXIT_FINDINGS)


def _unpinned(store: "Store", found: "Scan") -> list["Finding"]:
    """What `check` will refuse because of the new digests. Here it is only a warning."""
    from novapool.plan import Severity, build_plan
    from novapool.plan.findings import errors_in
    from novapool.plan.rules.images import image_unpinned
    from novapool.plan.rules.waivers import waive

    spec = store.fleet.spec.model_copy(update={"hosts": found.hosts})
    plan = build_plan(replace(store.fleet, spec=spec))
    refused = errors_in(waive(image_unpinned(plan), plan, datetime.date.today()))
    return [replace(each, severity=Severity.WARNING) for each in refused]


def _copy_cpu_maps(
    store: "Store", shell: "LibvirtShell", found: "Scan", dry_run: bool
) -> dict[str, str]:
    from novapool.importers.discovery.readings import read_cpu_maps
    from novapool.plan import Finding, Severity

    maps, failures = read_cpu_maps(shell, found.read)
    for image, why in (failures if found.read else {"any image": "no libvirt answered"}).items():
        message = f"no cpu_map was copied from {image}: {why}"
        found.findings.append(Finding("cpu-map-unread", Severity.ERROR, message))
    return {
        image: str(store.folder / each.name if dry_run else store.save_cpu_map(*each))
        for image, each in sorted(maps.items())
    }


def _print(report: dict[str, Any], dry_run: bool, is_new: bool) -> None:
    from novapool.base.words import name_some

    changes = defaultdict(list, {"added": report["added"]} if report["added"] else {})
    for name, differences in report["changed"].items():
        for difference in differences:
            changes[difference].append(name)
    for change, hosts in changes.items():
        print(printable(f"{change}: {name_some(hosts)}"))
    for image, folder in report["cpu_maps"].items():
        print(printable(f"{folder} is the cpu_map of {image}"))
    sources = Counter(report["sources"].values())
    written = "would change" if dry_run else "was written"
    outcome = written if changes or is_new else "is up to date"
    print(
        f"{count(sources.total(), 'host')}, {sources['libvirt']} read from libvirt: "
        f"{printable(report['file'])} {outcome}"
    )
