"""The commands that talk to a cluster, a cloud or a stack's backend."""

import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from novapool.base.words import inert, printable
from novapool.cli import output
from novapool.cloud.cluster import Cluster
from novapool.cloud.connections import CloudError, Connections, connections_from
from novapool.cloud.identity import confirm_site
from novapool.cloud.libvirt_pods import Limits, Progress
from novapool.cloud.nova import Nova
from novapool.cloud.project import ProjectStack
from novapool.cloud.site import Site
from novapool.fleet import FleetError, load_fleet
from novapool.importers.adoption.survey import adopt as adopt_cloud
from novapool.importers.discovery.discover import discover as discover_hosts
from novapool.importers.discovery.store import Store
from novapool.operations import recovery
from novapool.operations.drain import drain_host
from novapool.operations.lock import Lock
from novapool.operations.rollout import RolloutOptions, roll_out
from novapool.operations.run import ContradictionError, Run
from novapool.plan import build_plan
from novapool.plan.migration.aspects import DOUBTS
from novapool.report import operations as reports
from novapool.report.importers import adoption_text, discovery_json, discovery_text
from novapool.rules.model import errors_in
from novapool.schedule.evacuation import GRAVE_HAZARDS, NETWORK_UNREAD, DrainOptions
from novapool.schedule.waves import budgets
from novapool.snapshot.record import Identity

FleetArgument = Annotated[
    Path | None, Argument(metavar="FLEET", help="The fleet file; by default the stack's.")
]
StackOption = Annotated[
    str | None,
    Option(
        "--stack",
        "-s",
        help="Connect as this stack of the project in this folder does, instead of through "
        "KUBECONFIG and OS_CLOUD or OS_*.",
    ),
]
ParallelOption = Annotated[int, Option(min=1, max=256, help="Hosts that are read at once.")]
TimeoutOption = Annotated[int, Option(min=1, help="Seconds that one host has to answer.")]
NoExecOption = Annotated[
    bool, Option("--no-exec", help="Run nothing in the libvirt pods; go by the fleet's files.")
]
DryRunOption = Annotated[bool, Option("--dry-run", help="Show the plan; change nothing.")]
_HAZARDS = (*GRAVE_HAZARDS, NETWORK_UNREAD, *DOUBTS)
_ACCEPT = (
    f"Allow destinations with this hazard: {', '.join(GRAVE_HAZARDS)} or {NETWORK_UNREAD}. "
    "Or allow those that are `unknown` for this kind of reason, such as cpu; never a blocked one."
)
AcceptOption = Annotated[list[str] | None, Option(metavar="KIND", help=_ACCEPT)]
MigrationTimeoutOption = Annotated[
    int, Option(min=1, help="Seconds to wait for one migration or one busy server.")
]

_REFUSED = (FleetError, CloudError, ContradictionError, OSError)
_SECONDS_BETWEEN_LINES = 5


@output.refusing(CloudError, ValueError)
def recover(
    stack: output.StackArgument,
    yes: Annotated[bool, Option("--yes", help="No update of this stack is running.")] = False,
) -> None:
    if not yes:
        typer.confirm(f"This removes the lock. Has every update of {stack} ended?", abort=True)
    recovery.recover(ProjectStack(stack), print)
    print(f"The state is sound. Run `pulumi up --stack {stack}`.")


@output.refusing(*_REFUSED)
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
    store = Store.open(_fleet_file(fleet, stack), to)
    kubernetes, openstack = _connections(stack)
    cluster, known = Cluster(kubernetes), _identity(stack, store.fleet.name)
    confirm_site(store.fleet, known, cluster, None)

    def connect() -> Nova:
        confirm_site(store.fleet, known, cluster, nova := Nova(openstack))
        return nova

    found = discover_hosts(
        store,
        cluster,
        connect,
        Limits(parallel, timeout),
        _progress("reading libvirt"),
        cpu_map=cpu_map,
        thin_zones=thin_zones,
        dry_run=dry_run,
    )
    output.show(discovery_json(found) if as_json else discovery_text(found, dry_run))
    output.fail_if(errors_in(found.findings))


@output.refusing(*_REFUSED)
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
    cluster, cloud = _connections(stack)
    notes = adopt_cloud(
        fleet,
        {"version": 1, **({"name": name} if name else {}), "openstack_release": release},
        Nova(cloud),
        Cluster(cluster) if kubernetes else None,
        {key: value for key, _, value in pairs},
        Limits(parallel, timeout),
        _progress("reading libvirt"),
    )
    output.print_lines(adoption_text(fleet, notes))


@output.refusing(*_REFUSED)
def status(
    fleet: FleetArgument = None,
    stack: StackOption = None,
    no_exec: NoExecOption = False,
    parallel: ParallelOption = 16,
    timeout: TimeoutOption = 60,
    as_json: output.JsonOption = False,
) -> None:
    site = _open_site(fleet, stack, no_exec, parallel, timeout)
    found = site.status(Lock.of(site.cluster, site.plan.fleet).holder())
    output.show(reports.status_json(found) if as_json else reports.status_text(found))
    output.fail_if(errors_in(found.findings))


@output.refusing(*_REFUSED)
def rollout(
    fleet: FleetArgument = None,
    stack: StackOption = None,
    drain: Annotated[
        bool, Option("--drain", help="Live-migrate each host's guests away first.")
    ] = False,
    per_zone: Annotated[
        str, Option(metavar="N", help="Hosts of a zone at once: a count or a percentage.")
    ] = "1",
    canary: Annotated[str | None, Option(metavar="HOST", help="The host that goes first.")] = None,
    host: Annotated[
        list[str] | None, Option("--host", metavar="HOST", help="Only these hosts.")
    ] = None,
    exclude: Annotated[list[str] | None, Option(metavar="HOST", help="Not these hosts.")] = None,
    limit: Annotated[int | None, Option(min=1, help="Pause after this many hosts.")] = None,
    timeout: Annotated[
        int | None, Option(min=1, help="Seconds to wait for a pod; by default `timeouts.rollout`.")
    ] = None,
    accept: AcceptOption = None,
    migration_timeout: MigrationTimeoutOption = 3600,
    no_exec: NoExecOption = False,
    dry_run: DryRunOption = False,
    as_json: output.JsonOption = False,
) -> None:
    draining = DrainOptions(migration_timeout, _hazards(accept), leave_stopped=True)
    try:
        budgets(per_zone, ())
    except ValueError as error:
        output.refuse_input([f"--per-zone: {error}"])
    run = Run(_open_site(fleet, stack, no_exec), _say, dry_run)
    seconds = timeout or run.site.plan.fleet.spec.timeouts.rollout
    options = RolloutOptions(seconds, drain, per_zone, canary, host or (), exclude or (), limit)
    rolled = roll_out(run, options, draining)
    output.show(reports.rollout_json(run, rolled) if as_json else reports.rollout_text(run, rolled))
    _exit_as(run)


@output.refusing(*_REFUSED)
def drain(
    host: Annotated[str, Argument(help="Its name in the fleet, in Kubernetes or in Nova.")],
    fleet: FleetArgument = None,
    stack: StackOption = None,
    undo: Annotated[
        bool, Option("--undo", help="Enable the host again, if novapool disabled it.")
    ] = False,
    to: Annotated[
        list[str] | None, Option(metavar="HOST", help="Choose only among these hosts.")
    ] = None,
    leave_stopped: Annotated[
        bool, Option("--leave-stopped", help="Let servers that are not running stay.")
    ] = False,
    accept: AcceptOption = None,
    migration_timeout: MigrationTimeoutOption = 3600,
    no_exec: NoExecOption = False,
    dry_run: DryRunOption = False,
    as_json: output.JsonOption = False,
) -> None:
    draining = DrainOptions(migration_timeout, _hazards(accept), to or (), leave_stopped)
    run = Run(_open_site(fleet, stack, no_exec), _say, dry_run)
    done = drain_host(run, host, draining, undoing=undo)
    output.show(reports.drain_json(run, done) if as_json else reports.drain_text(run, done, undo))
    _exit_as(run)


def _fleet_file(fleet: Path | None, stack: str | None) -> Path:
    if fleet:
        return fleet
    if not stack:
        output.refuse_input(["name a fleet file, or a stack with --stack"])
    return ProjectStack(stack).fleet_file()


def _connections(stack: str | None) -> Connections:
    if not stack:
        return connections_from(lambda setting: None)
    with output.refusing(ValueError):
        return ProjectStack(stack).connections()


def _open_site(
    fleet: Path | None, stack: str | None, no_exec: bool, parallel: int = 16, timeout: int = 60
) -> Site:
    plan = build_plan(load_fleet(_fleet_file(fleet, stack)))
    kubernetes, openstack = _connections(stack)
    limits = None if no_exec else Limits(parallel, timeout)
    site = Site(plan, Cluster(kubernetes), Nova(openstack), limits, _progress("reading"))
    confirm_site(plan.fleet, _identity(stack, plan.fleet.name), site.cluster, site.nova)
    return site


def _identity(stack: str | None, fleet: str) -> Identity:
    return ProjectStack(stack).identities().get(fleet, Identity()) if stack else Identity()


def _hazards(accept: Sequence[str] | None) -> Sequence[str]:
    if unknown := sorted(set(accept or ()).difference(_HAZARDS)):
        output.refuse_input([f"--accept takes {', '.join(_HAZARDS)}; not {unknown[0]!r}"])
    return accept or ()


def _progress(doing: str) -> Progress:
    """Counts on standard error, and is silent in a short run."""
    last = time.monotonic()

    def show(done: int, total: int) -> None:
        nonlocal last
        if done < total and time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            _say(f"{doing}: {done} of {total} hosts")

    return show


def _say(line: str) -> None:
    sys.stderr.write(f"{inert(printable(line))}\n")  # One write, so that threads do not mix lines.
    sys.stderr.flush()


def _exit_as(run: Run) -> None:
    if run.interrupted.is_set():
        raise typer.Exit(output.EXIT_INTERRUPTED)
    output.fail_if(run.failed.is_set())
