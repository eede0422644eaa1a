"""Pieces of text for a terminal. `typer.echo` drops their colours where it has none."""

import shutil
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import typer

from novapool.base.words import one_line, printable

if TYPE_CHECKING:  # `novapool cpu` loads no fleet and no plan.
    from novapool.rules.model import Finding

_COLOURS = {"error": "red", "warning": "yellow", "info": "blue"}
_COLOURS |= {"blocked": "red", "unknown": "yellow", "clear": "green", "mixed": "cyan"}
_LABEL_WIDTH = 14


class Command(str):
    """A line that is meant as a workflow command. All other output is kept from being one."""


def coloured(word: str, text: str = "", bold: bool | None = True) -> str:
    """A severity or a verdict in its colour, or another text in that colour."""
    return typer.style(text or word, fg=_COLOURS.get(word), bold=bold)


def heading(text: str) -> str:
    return "\n" + typer.style(printable(text), bold=True)


def field(label: str, text: str) -> str:
    """One labelled paragraph, folded to the terminal."""
    width = max(60, min(shutil.get_terminal_size((100, 24)).columns, 120)) - _LABEL_WIDTH
    lines = textwrap.wrap(printable(text), width, break_on_hyphens=False, break_long_words=False)
    folded = ("\n" + " " * _LABEL_WIDTH).join(lines)
    return typer.style(label.ljust(_LABEL_WIDTH), bold=True) + (folded or "-")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    cells = [list(header), *([one_line(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for index, row in enumerate(cells):
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        yield typer.style(line.rstrip(), bold=index == 0)


def findings_text(findings: Iterable["Finding"]) -> Iterator[str]:
    for finding in findings:
        tag = f"{finding.severity} [{finding.rule}]"
        yield str(finding).replace(tag, coloured(finding.severity, tag), 1)
