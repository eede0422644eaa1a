"""`novapool impact`: what a change of the fleet does to hosts and guests."""

import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from novapool.cli import output

if TYPE_CHECKING:
    from novapool.impact.compare import Impact


def impact(
    old: Annotated[str, typer.Argument(help="A fleet file, a git ref, or REF:PATH.")],
    new: Annotated[Path, typer.Argument(help="The changed fleet file.")],
    as_json: output.JsonOption = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a GitHub comment.")] = False,
    title: Annotated[str | None, typer.Option(help="The comment's title.")] = None,
) -> None:
    """Say which pods restart, who moves, and which migration paths are lost or gained."""
    from novapool.fleet import FleetError
    from novapool.plan.findings import errors_in
    from novapool.report.blocks import print_report, to_markdown
    from novapool.report.impact import impact_report

    if as_json and markdown:
        output.refuse_input(["give --json or --markdown, not both"])
    try:
        result = load_impact(old, new)
    except FleetError as error:
        output.refuse_input(error.problems)
    if as_json:
        output.print_json(result.to_json())
    else:
        report = impact_report(result, f"novapool: {title or result.plan.fleet.name}")
        if markdown:
            print(to_markdown(report), end="")
        else:
            print_report(report)
    if errors_in(result.findings):
        raise typer.Exit(output.EXIT_FINDINGS)


def load_impact(old: str, new: Path) -> "Impact":
    from novapool.cli.revisions import load_earlier
    from novapool.fleet import load_fleet
    from novapool.impact.compare import compare
    from novapool.plan import build_plan

    fleet = load_fleet(new)
    earlier = load_earlier(old, fleet, new)
    return compare(build_plan(earlier), build_plan(fleet), datetime.date.today())
