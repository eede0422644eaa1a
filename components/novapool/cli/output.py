"""What the commands share: their common arguments, exit codes and ways of printing."""

import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, TextIO

import typer

from novapool.base.words import printable

if TYPE_CHECKING:
    from novapool.plan import Finding, HostPlan, Plan

EXIT_FINDINGS = 1
EXIT_INPUT = 2

FleetArgument = Annotated[
    Path,
    typer.Argument(metavar="FLEET", help="The fleet file: YAML, or Python that defines `fleet`."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]

_COLOURS = {"error": "red", "warning": "yellow", "info": "blue"}


def refuse_input(problems: Iterable[object]) -> NoReturn:
    """Say why the input cannot be used, and exit."""
    for problem in problems:
        print(f"error: {printable(str(problem))}", file=sys.stderr)
    raise typer.Exit(EXIT_INPUT)


def load_plan(path: Path) -> "Plan":
    from novapool.fleet import FleetError, load_fleet
    from novapool.plan import build_plan

    try:
        return build_plan(load_fleet(path))
    except FleetError as error:
        refuse_input(error.problems)


def host_in(plan: "Plan", fleet: Path, name: str) -> "HostPlan":
    """The host that has this name in the fleet, in Kubernetes or in Nova; or exit."""
    from novapool.base.words import name_some
    from novapool.fleet.validation import suggestion
    from novapool.plan.explain import find_host

    if (host := find_host(plan, name)) is None:
        hint = suggestion(name, list(plan.hosts)) or f"; it has: {name_some(plan.hosts) or 'none'}"
        refuse_input([f"{fleet} has no host {name!r}{hint}"])
    return host


def print_json(data: Any) -> None:
    # Only the compact form is encoded in C, which matters for thousands of hosts.
    print(json.dumps(data, indent=2 if sys.stdout.isatty() else None))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(header), *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for index, row in enumerate(cells):
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        typer.secho(line.rstrip(), bold=index == 0)


def print_findings(findings: Iterable["Finding"], file: TextIO | None = None) -> None:
    for finding in findings:
        tag = f"{finding.severity} [{finding.rule}]"
        coloured = typer.style(tag, fg=_COLOURS[finding.severity], bold=True)
        typer.echo(printable(str(finding)).replace(tag, coloured, 1), file)
