"""A report as a few kinds of block, shown in a terminal or as a GitHub comment.

In all text, a span in backticks is code. Nothing else has a meaning, so users' text stays text.
"""

import dataclasses
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from novapool.base.words import code, one_line, printable, spans
from novapool.report.text import coloured, heading

# GitHub refuses a comment of more than 65,536 characters.
COMMENT_LIMIT = 60_000
MOST_ITEMS = 25
_SPECIAL = re.compile(r"[\\`*\[\]|~#!$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&#8203;"})


@dataclass(frozen=True)
class Item:
    """One entry of a list."""

    text: str
    details: Sequence[str] = ()
    tag: str = ""
    """A word in bold before the text."""
    code: Sequence[str] = ()
    """Lines to show as they are, such as a diff."""


class Section(NamedTuple):
    title: str
    items: Sequence[Item]
    folded: bool = False
    rest: str = "`novapool impact --json` has them all"
    """Where to find the items that are left out."""
    more: int = 0
    """How many items were left out already."""


class Report(NamedTuple):
    title: str
    summary: Sequence[str]
    sections: Sequence[Section]


def to_text(report: Report, most: int = 200) -> Iterator[str]:
    yield from map(printable, report.summary)
    for section in report.sections:
        if section.items:
            yield heading(section.title)
        for item in _first(section, most):
            tag = item.tag and f"{coloured(item.tag)} "
            yield f"  {tag}{one_line(item.text)}"
            for line in (*item.details, *item.code):
                yield textwrap.indent(printable(line), " " * 6)


def to_markdown(report: Report, limit: int = COMMENT_LIMIT) -> str:
    """Shows fewer items per section, and then less of each, until the text fits."""
    for most, width in ((MOST_ITEMS, 1500), (12, 1000), (6, 600), (3, 300)):
        text = "\n".join(_markdown(report, most, width)) + "\n"
        if len(text.encode()) <= limit:
            return text
    return "\n".join(_markdown(report, 0, 300)) + "\n"


def _markdown(report: Report, most: int, width: int) -> Iterator[str]:
    def escape(text: str) -> str:
        return _escape(_cut(text, width))

    yield f"## {escape(report.title)}"
    for line in report.summary:
        yield from ("", escape(line))
    for section in filter(lambda section: section.items, report.sections):
        folded = f"<details><summary>{section.title} ({len(section.items)})</summary>"
        yield from ("", folded if section.folded else f"### {section.title}", "")
        for item in _first(section, most):
            yield f"- {f'**{item.tag}** ' if item.tag else ''}{escape(item.text)}"
            yield from (f"  - {escape(line)}" for line in _first_lines(item.details, most))
            if item.code:
                lines = [_one_line(_cut(line, width)) for line in _first_lines(item.code, 2 * most)]
                fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", "\n".join(lines))))
                yield from (f"  {line}" for line in (f"{fence}diff", *lines, fence))
        if section.folded:
            yield from ("", "</details>")


def _first(section: Section, most: int) -> Iterable[Item]:
    """The first items. One that would repeat the remedy of the item above refers to it."""
    items, above = [], None
    fits = len(section.items) + section.more <= most + 1
    for item in section.items if fits else section.items[:most]:
        remedy = next((line for line in item.details if line.startswith("remedy: ")), None)
        details = ["remedy: as above" if line == above else line for line in item.details]
        items.append(dataclasses.replace(item, details=details))
        above = remedy
    if more := len(section.items) + section.more - len(items):
        items.append(Item(f"and {more} more; {section.rest}"))
    return items


def _first_lines(lines: Sequence[str], most: int) -> Sequence[str]:
    most = max(most, 6)
    more = len(lines) - most
    return lines if more <= 1 else (*lines[:most], f"and {more} more lines")


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[:width]}…"


def _one_line(text: str) -> str:
    return printable(text).replace("\n", " ")


def _escape(text: str) -> str:
    parts = (
        code(part) if is_code else _SPECIAL.sub(r"\\\g<0>", part).translate(_ENTITIES)
        for part, is_code in spans(_one_line(text).strip())
    )
    # At the start of a list item, these would open a nested list or a rule.
    return re.sub(r"^(\d*)([-+.)])(?=[\s-])", r"\1\\\2", "".join(parts))
