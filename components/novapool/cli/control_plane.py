"""`novapool control-plane`: what Nova's other services must have set for a fleet."""

import sys
import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from novapool.base.words import printable
from novapool.cli import output

if TYPE_CHECKING:
    from novapool.fleet.features.feature import Need


def control_plane(
    fleet: output.FleetArgument,
    service: Annotated[
        str | None, typer.Option(help="Only this one, such as api or scheduler.")
    ] = None,
    as_json: output.JsonOption = False,
) -> None:
    """Print what the API, scheduler, conductor and console proxies need for this fleet."""
    from novapool.fleet.features.feature import Service
    from novapool.plan.control_plane import control_plane_needs, to_json
    from novapool.plan.rules.features import control_plane_conflict

    if service not in (None, *get_args(Service)):
        output.refuse_input([f"--service must be one of {', '.join(get_args(Service))}"])
    plan = output.load_plan(fleet)
    needs = {k: each for k, each in control_plane_needs(plan).items() if service in (None, k)}
    output.print_findings(control_plane_conflict(plan), sys.stderr)
    if as_json:
        output.print_json(to_json(needs))
    else:
        blocks = ("\n".join([f"### nova-{k}", *_lines(each)]) for k, each in needs.items())
        print(printable("\n\n".join(blocks) or f"# nova-{service} needs nothing"))


def _lines(needs: Sequence["Need"]) -> Iterator[str]:
    """nova.conf. A list that holds other items too cannot be pasted, and so is a comment."""
    from novapool.fleet.features.feature import Lines
    from novapool.render.ini import to_ini

    current = None
    for need in sorted(needs, key=lambda need: need.option or ""):
        if not need.option:
            yield from _comment(need.why)
            continue
        section, option = need.option.split(".")
        if section != current:
            yield f"[{(current := section)}]"
        yield from _comment(f"Why: {need.why}.")
        if need.form == "items":
            yield f"# Add to {option}: {','.join(need.values)}"
        else:
            yield from to_ini({section: {option: Lines(need.values)}}).split("\n")[1:-1]


def _comment(text: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(text, 98, break_long_words=False)]
