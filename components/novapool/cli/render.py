"""`novapool render`: the Kubernetes objects of a fleet file."""

import datetime
import sys

import typer

from novapool.base.words import count
from novapool.cli import output


def render(fleet: output.FleetArgument) -> None:
    """Print the Kubernetes objects as YAML, without secret values. Needs no cluster."""
    from novapool import plan as planning
    from novapool.plan.findings import errors_in
    from novapool.render import dump_yaml, render_fleet

    plan = output.load_plan(fleet)
    if errors := errors_in(planning.check(plan, datetime.date.today())):
        output.print_findings(errors, sys.stderr)
        print(f"{count(len(errors), 'error')}; nothing rendered", file=sys.stderr)
        raise typer.Exit(output.EXIT_FINDINGS)
    # A YAML stream is UTF-8, whatever the locale.
    sys.stdout.buffer.write(dump_yaml(render_fleet(plan)).encode())
