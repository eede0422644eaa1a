"""`novapool why`: where a host's guests can live-migrate, and what stands in the way."""

import textwrap
from typing import TYPE_CHECKING, Annotated, Any

import typer

from novapool.base.words import count, printable
from novapool.cli import output

if TYPE_CHECKING:
    from novapool.plan import Plan
    from novapool.plan.migration import Migration, Reason

_COLOURS = {"clear": "green", "unknown": "yellow", "blocked": "red"}
_MOST_CAUSES = 20


def why(
    fleet: output.FleetArgument,
    source: Annotated[str, typer.Argument(metavar="SRC", help="The host that has the guests.")],
    destination: Annotated[
        str | None, typer.Argument(metavar="[DST]", help="One destination; by default all.")
    ] = None,
    as_json: output.JsonOption = False,
) -> None:
    """Say whether guests can live-migrate from one host to another, or to which hosts.

    Exits with 1 unless the path is clear, or without DST unless at least one is.
    """
    plan = output.load_plan(fleet)
    source = output.host_in(plan, fleet, source).name
    if destination is None:
        verdict = _to_all(plan, source, as_json)
    else:
        verdict = _to_one(plan, source, output.host_in(plan, fleet, destination).name, as_json)
    if verdict != "clear":
        raise typer.Exit(output.EXIT_FINDINGS)


def _to_one(plan: "Plan", source: str, destination: str, as_json: bool) -> str:
    from novapool.plan.migration import migration

    found = migration(plan, source, destination)
    if as_json:
        output.print_json({"source": source, "destination": destination, **_migration_json(found)})
    else:
        meaning = " (no known blocker)" if found.verdict == "clear" else ""
        typer.echo(f"{source} -> {destination}: {_coloured(found.verdict)}{meaning}")
        _print_reasons(found)
    return found.verdict


def _to_all(plan: "Plan", source: str, as_json: bool) -> str:
    from novapool.base.words import name_some
    from novapool.plan.migration.verdicts import destinations

    found = destinations(plan, source)
    verdict = found[0].migration.verdict.value if found else "blocked"
    if as_json:
        causes = [{"hosts": hosts, **_migration_json(cause)} for cause, hosts in found]
        output.print_json({"source": source, "verdict": verdict, "destinations": causes})
        return verdict
    counts = dict.fromkeys(_COLOURS, 0)
    for cause, hosts in found:
        counts[cause.verdict] += len(hosts)
    tally = ", ".join(f"{number} {name}" for name, number in counts.items())
    print(f"{source} -> {count(len(plan.hosts) - 1, 'other host')}: {tally}")
    for cause, hosts in found[:_MOST_CAUSES]:
        typer.echo(f"\n{_coloured(cause.verdict)}: {name_some(hosts, 8)}")
        _print_reasons(cause)
    if len(found) > _MOST_CAUSES:
        print(f"\n--json also lists {count(len(found) - _MOST_CAUSES, 'more cause')}.")
    return verdict


def _print_reasons(found: "Migration") -> None:
    for label, reasons in (
        ("blocker", found.blockers),
        ("unknown", found.unknowns),
        ("note", found.notes),
    ):
        for reason in reasons:
            text = printable(f"  {label} [{reason.kind}] {reason.message}")
            print(textwrap.fill(text, 100, subsequent_indent="    ", break_on_hyphens=False))


def _coloured(verdict: str) -> str:
    return typer.style(verdict, fg=_COLOURS[verdict], bold=True)


def _migration_json(migration: "Migration") -> dict[str, Any]:
    return {
        "verdict": migration.verdict.value,
        "blockers": [_reason_json(reason) for reason in migration.blockers],
        "unknowns": [_reason_json(reason) for reason in migration.unknowns],
        "notes": [_reason_json(reason) for reason in migration.notes],
    }


def _reason_json(reason: "Reason") -> dict[str, Any]:
    settle = {"command": reason.command} if reason.verdict == "unknown" else {}
    return {"kind": reason.kind, "message": reason.message, "missing": reason.missing, **settle}
