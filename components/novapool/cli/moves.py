"""The commands that move guests or plan to. With a snapshot they import no client."""

import datetime
import shlex
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from novapool.base.words import name_some
from novapool.cli import options, output
from novapool.cli.options import DryRunOption, FleetArgument, SnapshotOption, StackOption
from novapool.cloud.connections import CloudError
from novapool.fleet import FleetError
from novapool.fleet.schema import Selector
from novapool.fleet.validation import suggestion
from novapool.plan import Plan
from novapool.report import schedules as reports
from novapool.rules import drain as drain_rules
from novapool.rules import outcomes
from novapool.rules.catalogue import judge
from novapool.rules.drain import Planned
from novapool.rules.model import Finding, errors_in
from novapool.schedule import scheduler
from novapool.schedule.capacity import Capacity
from novapool.schedule.forecast import Pace
from novapool.schedule.maintenance import agenda
from novapool.schedule.model import Allowed, Request, guest_moves
from novapool.schedule.waves import DEFAULT_BUDGET
from novapool.snapshot.occupancy import Occupancy, load_occupancy

if TYPE_CHECKING:
    from novapool.cloud.site import Site
    from novapool.operations.run import Run

HostArgument = Annotated[
    str | None, Argument(metavar="HOST", help="One host. Leave it out beside a selector.")
]
ToOption = Annotated[
    list[str] | None, Option(metavar="HOST", help="Choose only among these hosts.")
]
LeaveStoppedOption = Annotated[
    bool, Option("--leave-stopped", help="Let servers that are not running stay.")
]
LeaveOption = Annotated[
    list[str] | None,
    Option(metavar="SERVER", help="Let this server stay, and go down with its host."),
]
_REFUSED = (FleetError, CloudError, OSError)


class _Cloud:
    """The fleet as a snapshot has it, or else as it runs."""

    def __init__(
        self, fleet: Path | None, stack: str | None, snapshot: Path | None, no_exec: bool
    ) -> None:
        self.plan: Plan = options.load_plan(fleet, stack)
        self._saved = load_occupancy(snapshot, self.plan.fleet.name) if snapshot else None
        if not self._saved:
            from novapool.cli.sites import open_site

            self.site: Site = open_site(self.plan, stack, no_exec)
            self.site.hosts()

    def named(self, names: Iterable[str]) -> tuple[str, ...]:
        """By their names in the fleet, in Kubernetes or in Nova."""
        if saved := self._saved:
            return tuple(n if n in saved.hosts else self.plan.host_named(n).name for n in names)
        from novapool.cloud.site import named

        return tuple(named(self.site.known_hosts, list(names)))

    def select(self, selector: Selector) -> tuple[Selector, list[str]]:
        selector = selector.model_copy(update={"hosts": self.named(selector.hosts)})
        saved = self._saved
        deployed = [name for name in self.hosts if not saved or saved.hosts[name].running]
        return selector, options.choose(self.plan, selector, deployed)

    @property
    def hosts(self) -> list[str]:
        return list(self._saved.hosts if self._saved else self.site.known_hosts)

    def present(self, selector: Selector) -> list[str]:
        """What cannot be read must not pass for an empty host."""
        chosen = self.select(selector)[1]
        if absent := sorted(set(chosen).difference(self.hosts)):
            lack = "are not in the snapshot" if self._saved else "have no Node"
            output.refuse_input([f"selected hosts {lack}: {name_some(absent)}"])
        return chosen

    def occupancy(self, hosts: Sequence[str], with_campaign: bool = False) -> Occupancy:
        if self._saved:
            return self._saved
        from novapool.cloud.record import read_campaign

        record = read_campaign(self.site.cluster, self.plan.fleet) if with_campaign else None
        return self.site.occupancy(hosts, always_room=True).model_copy(update={"campaign": record})

    def servers(self, option: str, given: Sequence[str] | None, hosts: Sequence[str]) -> set[str]:
        """Their ids. A name must be that of exactly one server on these hosts."""
        if not given:
            return set()
        if self._saved:
            names = {id: s.name for id, s in self._saved.servers.items() if s.host in hosts}
        else:
            known = self.site.known_hosts
            listed = self.site.servers([known[name] for name in hosts if name in known]).values()
            names = {server.id: server.name for servers in listed for server in servers}
        found = set()
        for word in given:
            ids = [word] if word in names else [id for id, name in names.items() if name == word]
            if len(ids) > 1:
                output.refuse_input([f"{option}: give the id, since {word} is {name_some(ids)}"])
            # After a first run, a server that was named may have moved away.
            if not ids:
                hint = suggestion(word, [*names, *names.values()])
                output.say(f"{option}: the selected hosts have no server {word}{hint}")
            found.update(ids)
        return found

    def run(self) -> "Run":
        from novapool.operations.run import Run

        if self._saved:
            output.refuse_input(["--snapshot serves only a dry run; add --dry-run"])
        return Run(self.site, output.say)

    def services(self, names: Iterable[str]) -> Mapping[str, str]:
        """Whether each is enabled now."""
        if saved := self._saved:
            return {name: "enabled" if saved.hosts[name].enabled else "disabled" for name in names}
        try:
            hosts = self.site.hosts()
        except CloudError:
            return dict.fromkeys(names, "unknown")
        services = {name: hosts[name].service if name in hosts else None for name in names}
        words = {None: "unregistered", True: "enabled", False: "disabled"}
        return {
            name: words[service.enabled if service else None] for name, service in services.items()
        }


def _with_host(
    host: str | None, fleet: Path | None, selector: Selector
) -> tuple[Path | None, Selector]:
    """Beside a selector, the first argument is the fleet file."""
    if not selector.is_given:
        return fleet, Selector.model_construct(hosts=(host,) if host else ())
    if host and fleet:
        output.refuse_input([f"name {host} with --host, or leave the selector out"])
    return Path(host) if host else None, selector


def _allowed(
    cloud: _Cloud, hosts: Sequence[str], accept: Sequence[str], to: Sequence[str] | None
) -> Allowed:
    only_to = cloud.named(to or ())
    if both := sorted(set(only_to).intersection(hosts)):
        output.refuse_input([f"--to names {both[0]}, which is a host to empty"])
    return Allowed(accept, only_to)


def _planned(
    cloud: _Cloud, request: Request, planner: scheduler.Planner
) -> tuple[Planned, list[Finding]]:
    occupancy = cloud.occupancy(list(request.hosts))
    planned = Planned(cloud.plan, occupancy, request, planner(cloud.plan, occupancy, request))
    return planned, [*judge("drain", planned), *drain_rules.busy(planned)]


def _show_left(
    cloud: _Cloud, hosts: Sequence[str], outcome: reports.Outcome, as_json: bool
) -> None:
    services = cloud.services(hosts)
    output.show((reports.left_json if as_json else reports.left_text)(services, outcome))


@output.refusing(*_REFUSED)
@options.selecting
def drain(
    host: HostArgument = None,
    fleet: FleetArgument = None,
    stack: StackOption = None,
    *,
    selector: Selector,
    undo: Annotated[
        bool, Option("--undo", help="Enable the hosts again, if novapool disabled them.")
    ] = False,
    to: ToOption = None,
    leave_stopped: LeaveStoppedOption = False,
    leave: LeaveOption = None,
    accept: options.AcceptOption = None,
    migration_timeout: options.MigrationTimeoutOption = 3600,
    no_exec: options.NoExecOption = False,
    dry_run: DryRunOption = False,
    snapshot: SnapshotOption = None,
    as_json: output.JsonOption = False,
) -> None:
    kinds = options.accepted(accept)
    fleet, selector = _with_host(host, fleet, selector)
    cloud = _Cloud(fleet, stack, snapshot, no_exec)
    hosts = cloud.present(selector)
    staying = cloud.servers("--leave", leave, hosts)
    allowed = replace(_allowed(cloud, hosts, kinds, to), stopped=leave_stopped, staying=staying)
    if dry_run and not undo:
        planned, findings = _planned(cloud, Request(hosts, allowed), scheduler.together)
        moves = guest_moves(planned.occupancy, planned.schedule.moves)
        _show_left(cloud, hosts, reports.Outcome(moves, findings, planned, dry=True), as_json)
        output.fail_if(errors_in(findings))
        return
    from novapool.cli.sites import exit_as
    from novapool.operations import leave as leaving
    from novapool.operations.drain import Drainer

    run = replace(cloud.run(), dry=dry_run)
    drainer = Drainer(run, allowed, migration_timeout)
    work = (lambda: leaving.undo(run, hosts)) if undo else leaving.Drain(drainer, hosts).carry_out
    run.under_lock(f"the drain of {name_some(hosts, 3)}", work)
    outcome = reports.Outcome(None if undo else run.moves, run.findings, drainer.planned, dry_run)
    _show_left(cloud, hosts, outcome, as_json)
    exit_as(run)


@output.refusing(*_REFUSED)
@options.selecting
def evacuate(
    host: HostArgument = None,
    fleet: FleetArgument = None,
    stack: StackOption = None,
    *,
    selector: Selector,
    fenced: Annotated[
        bool, Option("--fenced", help="You have made sure that the hosts are powered off.")
    ] = False,
    rebuild: Annotated[
        list[str] | None,
        Option(metavar="SERVER", help="This server may lose its local disk, and start afresh."),
    ] = None,
    to: ToOption = None,
    accept: options.AcceptOption = None,
    migration_timeout: options.MigrationTimeoutOption = 3600,
    no_exec: options.NoExecOption = False,
    dry_run: DryRunOption = False,
    snapshot: SnapshotOption = None,
    as_json: output.JsonOption = False,
) -> None:
    kinds = options.accepted(accept)
    fleet, selector = _with_host(host, fleet, selector)
    cloud = _Cloud(fleet, stack, snapshot, no_exec)
    hosts = cloud.present(selector)
    rebuilt = cloud.servers("--rebuild", rebuild, hosts)
    allowed = replace(_allowed(cloud, hosts, kinds, to), rebuilt=rebuilt)
    if dry_run:
        planned, findings = _planned(cloud, Request(hosts, allowed), scheduler.evacuation)
        moves = guest_moves(planned.occupancy, planned.schedule.moves)
        _show_left(cloud, hosts, reports.Outcome(moves, findings, planned, True, True), as_json)
        output.fail_if(errors_in(findings))
        return
    from novapool.cli.sites import exit_as
    from novapool.operations.leave import Evacuation

    run = cloud.run()
    risk = "A host that still runs its guests would write to the same disks as their new copies."
    if not (fenced or sys.stdin.isatty()):
        output.refuse_input([f"power {name_some(hosts)} off, and then pass --fenced. {risk}"])
    if not fenced:
        typer.confirm(f"{risk} Have you powered {name_some(hosts)} off?", abort=True, err=True)
    evacuation = Evacuation(run, Request(hosts, allowed), migration_timeout)
    run.under_lock(f"the evacuation of {name_some(hosts, 3)}", evacuation.carry_out)
    outcome = reports.Outcome(run.moves, run.findings, evacuation.planned, False, True)
    _show_left(cloud, hosts, outcome, as_json)
    exit_as(run)


@output.refusing(*_REFUSED)
@options.selecting
def maintain(
    fleet: FleetArgument = None,
    stack: StackOption = None,
    *,
    selector: Selector,
    run: Annotated[
        str | None,
        Option(
            metavar="COMMAND",
            help="Run this here for each empty host, without a shell. The word {host} and "
            "$NOVAPOOL_HOST name it. Without a command, reboot each host when you are asked to.",
        ),
    ] = None,
    reboot: Annotated[bool, Option(help="After the command, wait for a new boot id.")] = True,
    per_zone: options.PerZoneOption = DEFAULT_BUDGET,
    until: Annotated[
        str | None, Option(metavar="TIME", help="Begin no host after HH:MM, or a date and time.")
    ] = None,
    leave_stopped: LeaveStoppedOption = False,
    leave: LeaveOption = None,
    skip_stuck: Annotated[
        bool, Option("--skip-stuck", help="Leave out the hosts with a guest that cannot move.")
    ] = False,
    restart: Annotated[
        bool, Option("--restart", help="Forget an unfinished campaign, and take every host.")
    ] = False,
    accept: options.AcceptOption = None,
    host_timeout: Annotated[
        int, Option(min=1, help="Seconds for the command, and again for the host's return.")
    ] = 3600,
    migration_timeout: options.MigrationTimeoutOption = 3600,
    gigabits: Annotated[
        float, Option(min=0.001, help="For the estimate: what one host's migrations send a second.")
    ] = Pace.gigabits,
    host_minutes: Annotated[
        float, Option(min=0, help="For the estimate: how long an empty host takes to come back.")
    ] = 10,
    no_exec: options.NoExecOption = False,
    dry_run: DryRunOption = False,
    snapshot: SnapshotOption = None,
    as_json: output.JsonOption = False,
) -> None:
    kinds, command, end = options.accepted(accept), _command(run, dry_run), _window_end(until)
    options.check_budget(per_zone)
    if not (reboot or command):
        output.refuse_input(["--no-reboot needs --run, or nothing would be done to the hosts"])
    cloud = _Cloud(fleet, stack, snapshot, no_exec)
    selector, hosts = cloud.select(selector)
    allowed = Allowed(kinds, (), leave_stopped, cloud.servers("--leave", leave, hosts))
    if dry_run:
        occupancy = cloud.occupancy(hosts, with_campaign=True)
        record = occupancy.campaign
        todo = agenda(cloud.plan, occupancy, hosts, str(selector), record, restarts=restart)
        request = Request(todo.hosts, allowed, per_zone, todo.begun)
        schedule = scheduler.in_waves(cloud.plan, occupancy, request)
        planned = Planned(cloud.plan, occupancy, request, schedule, skip_stuck)
        findings = [*judge("drain", planned), *drain_rules.busy(planned)]
        findings += drain_rules.skipped(todo.skipped)
        findings += [outcomes.CAMPAIGN_UNFINISHED(todo.conflict)] if todo.conflict else []
        window = (end - datetime.datetime.now(datetime.UTC)).total_seconds() if end else None
        night = reports.Night(planned, todo, findings, Pace(gigabits, host_minutes), window)
        output.show(reports.night_json(night) if as_json else reports.night_text(night))
        output.fail_if(errors_in(findings))
        return
    from novapool.cli.sites import exit_as
    from novapool.operations.drain import Drainer
    from novapool.operations.maintain import MaintainOptions, maintain_hosts
    from novapool.report.operations import maintain_json, maintain_text

    drainer = Drainer(cloud.run(), allowed, migration_timeout, skip_stuck)
    chosen = MaintainOptions(str(selector), per_zone, command, reboot, host_timeout, end, restart)
    campaign = maintain_hosts(drainer, hosts, chosen)
    output.show(maintain_json(campaign) if as_json else maintain_text(campaign))
    exit_as(drainer.run)


def _command(text: str | None, dry_run: bool) -> list[str]:
    if text is None:
        return []
    try:
        words = shlex.split(text)
    except ValueError as error:
        output.refuse_input([f"--run: {str(error).lower()}"])
    if not words:
        output.refuse_input(["--run is empty"])
    if any("{host}" in word and word != "{host}" for word in words):
        output.refuse_input(["--run: {host} must be a word of its own; else read $NOVAPOOL_HOST"])
    if shell := [word for word in words if word in ("&&", "||", ";", "|", ">", ">>", "<", "&")]:
        remedy = "quote what a remote shell is to get, or put it into a script"
        output.refuse_input([f"--run has no shell to read {shell[0]}; {remedy}"])
    if not (dry_run or shutil.which(words[0])):
        output.refuse_input([f"--run: there is no program {words[0]}"])
    return words


def _window_end(text: str | None) -> datetime.datetime | None:
    """In this machine's time zone, unless it names one. A time alone is its next coming."""
    if text is None:
        return None
    now = datetime.datetime.now()
    try:
        if "-" in text[:5]:
            end = datetime.datetime.fromisoformat(text).astimezone()
        else:
            time = datetime.time.fromisoformat(text.zfill(5) if ":" in text else "")
            days = (now.date() + datetime.timedelta(days=ahead) for ahead in (-1, 0, 1, 2))
            ends = (datetime.datetime.combine(day, time).astimezone() for day in days)
            end = next(found for found in ends if found > now.astimezone())
    except ValueError:
        output.refuse_input([f"--until takes 05:30 or 2027-01-31T05:30, and not {text!r}"])
    if end <= now.astimezone():
        output.refuse_input([f"--until: {text} has passed"])
    return end


@output.refusing(*_REFUSED)
def capacity(
    fleet: FleetArgument = None,
    stack: StackOption = None,
    lose: Annotated[
        str | None,
        Option(
            metavar="LABEL", help="Lose the hosts of each value in turn; or `host` for each host."
        ),
    ] = None,
    accept: options.AcceptOption = None,
    no_exec: options.NoExecOption = False,
    snapshot: SnapshotOption = None,
    as_json: output.JsonOption = False,
) -> None:
    kinds, cloud = options.accepted(accept), _Cloud(fleet, stack, snapshot, no_exec)
    labels = sorted({label for host in cloud.plan.hosts.values() for label in host.facts.labels})
    if lose is not None and lose not in ("host", *labels):
        hint = suggestion(lose, labels) or f"; it takes {name_some(['host', *labels])}"
        output.refuse_input([f"--lose: no host has the label {lose!r}{hint}"])
    occupancy = cloud.occupancy(cloud.hosts)
    found = Capacity(cloud.plan, occupancy, kinds)
    losses = None if lose is None else list(found.losses(lose))
    report = reports.capacity_json if as_json else reports.capacity_text
    output.show(report(occupancy, list(found.usage()), losses))
    output.fail_if(any(loss.stranded for loss in losses or ()))
