"""`novapool render`: the Kubernetes objects of a fleet file."""

import datetime
import sys

import typer

from novapool.base.words import count
from novapool.cli import output
from novapool.fleet import FleetError, load_fleet
from novapool.plan import build_plan
from novapool.render import dump_yaml, render_fleet
from novapool.report.text import findings_text
from novapool.rules import check
from novapool.rules.model import errors_in


@output.refusing(FleetError)
def render(fleet: output.FleetArgument) -> None:
    plan = build_plan(load_fleet(fleet))
    if errors := errors_in(check(plan, datetime.date.today())):
        summary = f"{count(len(errors), 'error')}; nothing rendered"
        output.print_lines([*findings_text(errors), summary], stderr=True)
        raise typer.Exit(output.EXIT_FINDINGS)
    # A YAML stream is UTF-8, whatever the locale.
    sys.stdout.buffer.write(dump_yaml(render_fleet(plan)).encode())
