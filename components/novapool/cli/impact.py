"""`novapool impact`: what a change of the fleet does to hosts and guests."""

import datetime
from pathlib import Path
from typing import Annotated

import typer

from novapool.cli import output
from novapool.cloud.revisions import load_earlier
from novapool.fleet import FleetError, load_fleet
from novapool.plan import build_plan
from novapool.report.blocks import to_markdown, to_text
from novapool.report.impact import impact_json, impact_report
from novapool.rules.change import Impact, impact_of
from novapool.rules.model import errors_in


@output.refusing(FleetError)
def impact(
    old: Annotated[str, typer.Argument(help="A fleet file, a git ref, or REF:PATH.")],
    new: Annotated[Path, typer.Argument(help="The changed fleet file.")],
    as_json: output.JsonOption = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a GitHub comment.")] = False,
    title: Annotated[str | None, typer.Option(help="The comment's title.")] = None,
) -> None:
    if as_json and markdown:
        output.refuse_input(["give --json or --markdown, not both"])
    result = load_impact(old, new)
    if as_json:
        output.print_json(impact_json(result))
    else:
        report = impact_report(result, f"novapool: {title or result.change.new.fleet.name}")
        if markdown:
            print(to_markdown(report), end="")
        else:
            output.print_lines(to_text(report))
    output.fail_if(errors_in(result.findings))


def load_impact(old: str, new: Path) -> Impact:
    fleet = load_fleet(new)
    earlier = load_earlier(old, fleet, new)
    return impact_of(build_plan(earlier), build_plan(fleet), datetime.date.today())
