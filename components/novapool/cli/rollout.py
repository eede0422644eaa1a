"""`novapool rollout`: replace the pods that `pulumi up` has left outdated."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from novapool.base.words import count
from novapool.cli import live, operations, output

if TYPE_CHECKING:
    from novapool.operations.run import Run


def rollout(
    fleet: live.FleetArgument = None,
    stack: live.StackOption = None,
    drain: Annotated[
        bool, typer.Option("--drain", help="Live-migrate each host's guests away first.")
    ] = False,
    per_zone: Annotated[
        str, typer.Option(metavar="N", help="Hosts of a zone at once: a count or a percentage.")
    ] = "1",
    canary: Annotated[
        str | None, typer.Option(metavar="HOST", help="The host that goes first.")
    ] = None,
    host: Annotated[
        list[str] | None, typer.Option("--host", metavar="HOST", help="Only these hosts.")
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="HOST", help="Not these hosts.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Pause after this many hosts.")] = None,
    timeout: Annotated[
        int | None,
        typer.Option(min=1, help="Seconds to wait for a pod; by default `timeouts.rollout`."),
    ] = None,
    accept: operations.AcceptOption = None,
    migration_timeout: operations.MigrationTimeoutOption = 3600,
    no_exec: operations.NoExecOption = False,
    dry_run: operations.DryRunOption = False,
    as_json: output.JsonOption = False,
) -> None:
    """Replace outdated `OnDelete` pods: a canary, then waves. Run it again to resume."""
    from novapool.operations.drain import Drainer, Rules
    from novapool.operations.rollout import Options, Rollout
    from novapool.operations.run import Run
    from novapool.operations.site import named
    from novapool.operations.waves import budgets

    rules = Rules(migration_timeout, operations.hazards(accept), leave_stopped=True)
    try:
        budgets(per_zone, ())
    except ValueError as error:
        output.refuse_input([f"--per-zone: {error}"])
    with live.refusing():
        site = operations.open_site(fleet, stack, no_exec)
        hosts = site.hosts()
        options = Options(
            seconds=timeout or site.plan.fleet.spec.timeouts.rollout,
            drain=drain,
            per_zone=per_zone,
            canary=named(hosts, [canary])[0] if canary else None,
            only=named(hosts, host or ()),
            excluded=named(hosts, exclude or ()),
            limit=limit,
        )
        if options.canary and not options.selects(options.canary):
            output.refuse_input([f"--canary names {canary}, which --host or --exclude leaves out"])
        run = Run(site, operations.say, dry_run)
        work = Rollout(Drainer(run, rules), options)
        operations.carry_out(run, "a rollout", work.carry_out)

    if not dry_run and work.waves and (run.failed.is_set() or run.interrupted.is_set()):
        _name_disabled(run)
    done, remaining = [] if dry_run else sorted(work.done), sorted(work.wanted - set(work.done))
    lines = [f"wave {n}: {', '.join(wave)}" for n, wave in enumerate(work.waves, 1) if dry_run]
    if work.wanted or run.findings:
        verb = "would be rolled" if dry_run else "rolled"
        lines.append(f"{count(len(work.done), 'host')} {verb}, {len(remaining)} left")
    else:
        lines.append("No pod is left to replace.")
    report = {"waves": work.waves, "done": done, "remaining": remaining, "skipped": work.skipped}
    operations.conclude(run, report, lines, as_json)


def _name_disabled(run: "Run") -> None:
    from novapool.cloud.connections import CloudError
    from novapool.cloud.nova_admin import ROLLING
    from novapool.operations.run import warning
    from novapool.operations.services import mark_of

    with suppress(CloudError):
        if hosts := [name for name, host in run.site.hosts().items() if mark_of(host) == ROLLING]:
            remedy = "Resume the rollout, or enable them with `novapool drain --undo HOST`."
            run.report(warning("rollout-unfinished", "hosts stay disabled", *hosts, remedy=remedy))
