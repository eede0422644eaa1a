"""`novapool drain`: empty one host."""

from contextlib import suppress
from typing import Annotated

import typer

from novapool.base.words import count
from novapool.cli import live, operations, output


def drain(
    host: Annotated[str, typer.Argument(help="Its name in the fleet, in Kubernetes or in Nova.")],
    fleet: live.FleetArgument = None,
    stack: live.StackOption = None,
    undo: Annotated[
        bool, typer.Option("--undo", help="Enable the host again, if novapool disabled it.")
    ] = False,
    to: Annotated[
        list[str] | None, typer.Option(metavar="HOST", help="Choose only among these hosts.")
    ] = None,
    leave_stopped: Annotated[
        bool, typer.Option("--leave-stopped", help="Let servers that are not running stay.")
    ] = False,
    accept: operations.AcceptOption = None,
    migration_timeout: operations.MigrationTimeoutOption = 3600,
    no_exec: operations.NoExecOption = False,
    dry_run: operations.DryRunOption = False,
    as_json: output.JsonOption = False,
) -> None:
    """Disable a host, and live-migrate its guests to hosts with a clear verdict."""
    from novapool.cloud.connections import CloudError
    from novapool.operations import drain as work
    from novapool.operations.run import Run
    from novapool.operations.site import named

    accepted = operations.hazards(accept)
    with live.refusing():
        site = operations.open_site(fleet, stack, no_exec)
        hosts = site.hosts()
        name, *only_to = named(hosts, [host, *(to or ())])
        if name in only_to:
            output.refuse_input([f"--to names {name}, which is the host to drain"])
        run, found = Run(site, operations.say, dry_run), hosts[name]
        drainer = work.Drainer(run, work.Rules(migration_timeout, accepted, only_to, leave_stopped))
        operations.carry_out(
            run,
            f"the drain of {name}",
            lambda: work.undo(run, found) if undo else work.drain(drainer, found),
        )

    state = "unknown"
    with suppress(CloudError):
        service = site.again(found).service
        state = "unregistered" if not service else "enabled" if service.enabled else "disabled"
    moved = f"{count(len(run.moves), 'guest')} {'would move' if dry_run else 'moved'}; "
    line = f"{name}: {'' if undo else moved}its service is {state}"
    operations.conclude(run, {"host": name, "service": state}, [line], as_json)
