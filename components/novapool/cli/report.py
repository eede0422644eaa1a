"""`novapool report`: the migration matrix in the terminal, and the whole fleet as a web page."""

import datetime
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from novapool.base.words import count
from novapool.cli import output

if TYPE_CHECKING:
    from novapool.plan.migration.matrix import Cell, Matrix

_MARKS = {
    "clear": ("ok", "green"),
    "mixed": ("", "cyan"),
    "unknown": ("?", "yellow"),
    "blocked": ("x", "red"),
    "apart": ("-", None),
    "alone": (".", None),
}
_LEGEND = """\
Rows are sources and columns destinations. Only pairs of hosts in one zone count.
ok no known blocker   N% that share is clear   ? unknown   x blocked
-  no shared zone     .  a single host"""


def report(
    fleet: output.FleetArgument,
    file: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Write the HTML page here; `-` prints it."
        ),
    ] = None,
) -> None:
    """Show the migration matrix between CPU groups, and write the fleet as one HTML page."""
    from novapool.plan import check
    from novapool.plan.findings import errors_in
    from novapool.plan.migration.matrix import group_matrix
    from novapool.report.page import render_page

    plan, today = output.load_plan(fleet), datetime.date.today()
    findings, matrix = check(plan, today), group_matrix(plan)
    page = render_page(plan, findings, matrix, today).encode() if file else b""
    if str(file) == "-":
        sys.stdout.buffer.write(page)
    else:
        if file:
            try:
                file.write_bytes(page)
            except OSError as error:
                output.refuse_input([f"cannot write {file}: {error.strerror}"])
        _print_matrix(matrix)
        from novapool.plan.findings import tally

        print(f"\n{count(len(plan.hosts), 'host')}: {tally(findings)}")
        print(f"Wrote {file}" if file else "-o FILE writes a page with each cell's reasons.")
    if errors_in(findings):
        raise typer.Exit(output.EXIT_FINDINGS)


def _print_matrix(matrix: "Matrix") -> None:
    width = max(map(len, ["GROUP", *matrix.groups]))
    numbers = "".join(f"{number:>4}" for number in range(1, len(matrix.groups) + 1))
    typer.secho(f"   {'GROUP':{width}}  HOSTS{numbers}", bold=True)
    for number, (source, hosts) in enumerate(matrix.groups.items(), 1):
        marks = "".join(_mark(matrix.cells[source, other]) for other in matrix.groups)
        typer.echo(f"{number:2} {source:{width}} {len(hosts):6}{marks}")
    if matrix.left_out:
        print(f"Not shown: {count(matrix.left_out, 'smaller group')}.")
    print(f"\n{_LEGEND}")


def _mark(cell: "Cell") -> str:
    text, colour = _MARKS[cell.state]
    return typer.style(f"{text or f'{cell.percent_clear}%':>4}", fg=colour)
