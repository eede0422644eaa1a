"""What `status`, `drain` and `rollout` share."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from novapool.base.words import printable
from novapool.cli import live, output

if TYPE_CHECKING:
    from novapool.operations.run import Run
    from novapool.operations.site import Site

NoExecOption = Annotated[
    bool,
    typer.Option("--no-exec", help="Run nothing in the libvirt pods; go by the fleet's files."),
]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Show the plan; change nothing.")]
AcceptOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="HAZARD",
        help="Allow destinations with this hazard: cross-vendor, pkru-leak, pkru-kernel-skew or "
        "network-unread.",
    ),
]
MigrationTimeoutOption = Annotated[
    int, typer.Option(min=1, help="Seconds to wait for one migration or one busy server.")
]
EXIT_INTERRUPTED = 130


def open_site(
    fleet: Path | None, stack: str | None, no_exec: bool, parallel: int = 16, timeout: int = 60
) -> "Site":
    from novapool.cloud.cluster import Cluster
    from novapool.cloud.libvirt_pods import Limits
    from novapool.cloud.nova_admin import NovaAdmin
    from novapool.operations.site import Site

    plan = output.load_plan(live.fleet_file(fleet, stack))
    kubernetes, openstack = live.connections(stack)
    limits = None if no_exec else Limits(parallel, timeout)
    return Site(plan, Cluster(kubernetes), NovaAdmin(openstack), limits, live.progress("reading"))


def hazards(accept: Sequence[str] | None) -> Sequence[str]:
    from novapool.cloud.network_agents import UNREAD
    from novapool.operations.routes import GRAVE_HAZARDS

    known = (*GRAVE_HAZARDS, UNREAD)
    if unknown := sorted(set(accept or ()).difference(known)):
        output.refuse_input([f"--accept takes {', '.join(known)}; not {unknown[0]!r}"])
    return accept or ()


def say(line: str) -> None:
    sys.stderr.write(f"{printable(line)}\n")  # One write, so that threads do not mix lines.
    sys.stderr.flush()


def carry_out(run: "Run", doing: str, work: Callable[[], None]) -> None:
    from novapool.operations.lock import Locked
    from novapool.operations.run import error

    try:
        with run.locked(doing):
            work()
    except Locked as held:
        remedy = "Wait for it, or interrupt it: it can be resumed."
        run.report(error("locked", f"nothing was changed, because {held}", remedy=remedy))
        run.failed.set()


def conclude(run: "Run", report: dict[str, Any], lines: Sequence[str], as_json: bool) -> None:
    if as_json:
        moves = [each._asdict() for each in run.moves]
        findings = [each.to_json() for each in run.findings]
        output.print_json(report | {"dry_run": run.dry, "moves": moves, "findings": findings})
    else:
        if run.moves:
            rows = [(m.server, m.name, m.source, m.destination) for m in run.moves]
            output.print_table(("SERVER", "NAME", "FROM", "TO"), rows)
        output.print_findings(run.findings)
        print(printable("\n".join(lines)))
    if run.interrupted.is_set():
        raise typer.Exit(EXIT_INTERRUPTED)
    if run.failed.is_set():
        raise typer.Exit(output.EXIT_FINDINGS)
