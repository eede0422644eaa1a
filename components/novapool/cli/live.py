"""The commands that talk to a cluster, a cloud or a stack's backend."""

import datetime
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from novapool.cli import options, output
from novapool.cli.options import FleetArgument, ParallelOption, StackOption, TimeoutOption
from novapool.cli.sites import REFUSED, connections, exit_as, identity, open_site, progress, select
from novapool.cloud.cluster import Cluster
from novapool.cloud.connections import CloudError
from novapool.cloud.identity import confirm_site
from novapool.cloud.libvirt_pods import Limits
from novapool.cloud.nova import Nova
from novapool.cloud.project import ProjectStack
from novapool.cloud.record import read_campaign
from novapool.fleet.schema import Selector
from novapool.importers.adoption.survey import adopt as adopt_cloud
from novapool.importers.discovery.discover import discover as discover_hosts
from novapool.importers.discovery.store import Store
from novapool.operations import recovery
from novapool.operations.drain import Drainer
from novapool.operations.lock import Lock
from novapool.operations.rollout import RolloutOptions, roll_out
from novapool.operations.run import Run
from novapool.report import operations as reports
from novapool.report.importers import adoption_text, discovery_json, discovery_text
from novapool.report.metrics import write_metrics
from novapool.rules.model import errors_in
from novapool.schedule.model import Allowed


@output.refusing(CloudError, ValueError)
def recover(
    stack: output.StackArgument,
    yes: Annotated[bool, Option("--yes", help="No update of this stack is running.")] = False,
) -> None:
    if not yes:
        typer.confirm(f"This removes the lock. Has every update of {stack} ended?", abort=True)
    recovery.recover(ProjectStack(stack), print)
    print(f"The state is sound. Run `pulumi up --stack {stack}`.")


@output.refusing(*REFUSED)
def discover(
    fleet: FleetArgument = None,
    stack: StackOption = None,
    to: Annotated[
        Path | None, Option("--output", help="The hosts file, if not the fleet's own.")
    ] = None,
    cpu_map: Annotated[
        bool, Option("--cpu-map", help="Also copy each libvirt image's CPU models.")
    ] = False,
    thin_zones: Annotated[
        bool,
        Option(
            "--thin-zones", help="Under `zones: {by: cpu}`, accept facts that are not libvirt's."
        ),
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Write nothing.")] = False,
    parallel: ParallelOption = 16,
    timeout: TimeoutOption = 60,
    as_json: output.JsonOption = False,
) -> None:
    store = Store.open(options.fleet_file(fleet, stack), to)
    kubernetes, openstack = connections(stack)
    cluster, known = Cluster(kubernetes), identity(stack, store.fleet.name)
    confirm_site(store.fleet, known, cluster, None)

    def connect() -> Nova:
        confirm_site(store.fleet, known, cluster, nova := Nova(openstack))
        return nova

    found = discover_hosts(
        store,
        cluster,
        connect,
        Limits(parallel, timeout),
        progress("reading libvirt"),
        cpu_map=cpu_map,
        thin_zones=thin_zones,
        dry_run=dry_run,
    )
    output.show(discovery_json(found) if as_json else discovery_text(found, dry_run))
    output.fail_if(errors_in(found.findings))


@output.refusing(*REFUSED)
def adopt(
    fleet: Annotated[
        Path, Argument(metavar="FLEET", help="The fleet file to write. hosts.yaml goes beside it.")
    ],
    release: Annotated[str, Option(help="The cloud's release, by number or code name.")],
    name: Annotated[str | None, Option(help="The fleet's name.")] = None,
    selector: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="Only hosts whose Node has all such labels."),
    ] = None,
    kubernetes: Annotated[
        bool, Option(help="Also read the Nodes, and the pods that run there now.")
    ] = True,
    stack: StackOption = None,
    parallel: ParallelOption = 16,
    timeout: TimeoutOption = 60,
) -> None:
    pairs = [pair.partition("=") for text in selector or () for pair in text.split(",")]
    if not all(key and sign for key, sign, _ in pairs):
        output.refuse_input(["--selector takes KEY=VALUE"])
    if pairs and not kubernetes:
        output.refuse_input(["--selector matches Nodes, which --no-kubernetes does not read"])
    cluster, cloud = connections(stack)
    notes = adopt_cloud(
        fleet,
        {"version": 1, **({"name": name} if name else {}), "openstack_release": release},
        Nova(cloud),
        Cluster(cluster) if kubernetes else None,
        {key: value for key, _, value in pairs},
        Limits(parallel, timeout),
        progress("reading libvirt"),
    )
    output.print_lines(adoption_text(fleet, notes))


@output.refusing(*REFUSED)
@options.selecting
def status(
    fleet: FleetArgument = None,
    stack: StackOption = None,
    *,
    selector: Selector,
    old_guests: Annotated[
        bool,
        Option("--old-guests", help="List the guests with an earlier CPU, by project and age."),
    ] = False,
    metrics: Annotated[
        Path | None, Option(metavar="FILE", help="Also write Prometheus metrics to this file.")
    ] = None,
    no_exec: options.NoExecOption = False,
    parallel: ParallelOption = 16,
    timeout: TimeoutOption = 60,
    as_json: output.JsonOption = False,
) -> None:
    site = open_site(options.load_plan(fleet, stack), stack, no_exec, parallel, timeout)
    chosen = select(site, selector) if selector.is_given else None
    found = site.status(Lock.of(site.cluster, site.plan.fleet).holder(), chosen)
    if metrics:
        write_metrics(metrics, found)
    if as_json:
        output.show(reports.status_json(found))
    else:
        today = datetime.date.today()
        output.show(
            reports.old_guests_text(found, today) if old_guests else reports.status_text(found)
        )
    output.fail_if(errors_in(found.findings))


@output.refusing(*REFUSED)
def snapshot(
    fleet: FleetArgument = None,
    stack: StackOption = None,
    to: Annotated[
        Path | None, Option("--output", "-o", help="The file, if not standard output.")
    ] = None,
    no_exec: options.NoExecOption = False,
    parallel: ParallelOption = 16,
    timeout: TimeoutOption = 60,
) -> None:
    site = open_site(options.load_plan(fleet, stack), stack, no_exec, parallel, timeout)
    taken = datetime.datetime.now(datetime.UTC).replace(microsecond=0)
    more = {"taken": taken, "campaign": read_campaign(site.cluster, site.plan.fleet)}
    text = site.occupancy(site.hosts(), always_room=True).model_copy(update=more).to_json() + "\n"
    if to:
        to.write_text(text, encoding="utf-8")
    else:
        print(text, end="")


@output.refusing(*REFUSED)
@options.selecting
def rollout(
    fleet: FleetArgument = None,
    stack: StackOption = None,
    *,
    selector: Selector,
    drain: Annotated[
        bool, Option("--drain", help="Live-migrate each host's guests away first.")
    ] = False,
    per_zone: options.PerZoneOption = "1",
    canary: Annotated[str | None, Option(metavar="HOST", help="The host that goes first.")] = None,
    exclude: Annotated[list[str] | None, Option(metavar="HOST", help="Not these hosts.")] = None,
    limit: Annotated[int | None, Option(min=1, help="Pause after this many hosts.")] = None,
    timeout: Annotated[
        int | None, Option(min=1, help="Seconds to wait for a pod; by default `timeouts.rollout`.")
    ] = None,
    accept: options.AcceptOption = None,
    migration_timeout: options.MigrationTimeoutOption = 3600,
    no_exec: options.NoExecOption = False,
    dry_run: options.DryRunOption = False,
    as_json: output.JsonOption = False,
) -> None:
    allowed = Allowed(options.accepted(accept), stopped=True)
    options.check_budget(per_zone)
    run = Run(open_site(options.load_plan(fleet, stack), stack, no_exec), output.say, dry_run)
    seconds = timeout or run.site.plan.fleet.spec.timeouts.rollout
    only = select(run.site, selector) if selector.is_given else ()
    chosen = RolloutOptions(seconds, drain, per_zone, canary, only, exclude or (), limit)
    rolled = roll_out(Drainer(run, allowed, migration_timeout), chosen)
    output.show(reports.rollout_json(run, rolled) if as_json else reports.rollout_text(run, rolled))
    exit_as(run)
