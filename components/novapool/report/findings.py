"""Findings for a person: hosts by what they share, and each cause once."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from novapool.base.data import grouped
from novapool.base.words import literal, name_some, one_line, printable
from novapool.cpu.flags import listing
from novapool.cpu.generation import generation
from novapool.plan import Plan
from novapool.plan.words import counted_hosts, listed_hosts, some_hosts
from novapool.report.text import coloured
from novapool.rules.model import Finding, Severity

MOST_LINES = 138
_FEW_NAMES = 5
_FEW_PARTS = 4
_LONG = 140
# How many findings of one rule are shown before they are folded, from roomy to tight.
_STEPS = (12, 6, 4, 3, 2, 1)
_POOLS = re.compile(r"pools? [\w.-]+(, [\w.-]+)*( and \d+ more)?: ")


class Entry(NamedTuple):
    """One finding or several, in words."""

    finding: Finding
    """The first of them, with the hosts of all."""
    text: str
    details: Sequence[str] = ()
    is_cut: bool = False
    """It leaves out something that the findings say."""

    @property
    def notes(self) -> list[str]:
        """The remedy, whose further lines are YAML to paste, or else why none is needed."""
        if self.finding.waived:
            return [f"waived: {literal(self.finding.waived)}"]
        return [f"remedy: {self.finding.remedy}"] if self.finding.remedy else []

    @property
    def lines(self) -> int:
        return 1 + len(self.details) + sum(1 + note.count("\n") for note in self.notes)


def entry(plan: Plan | None, finding: Finding, whole: bool = False) -> Entry:
    """With `whole`, it names every host and flag."""
    text, details = _words(plan, finding, whole)
    return Entry(finding, *_headed(text, details))


def _headed(text: str, details: list[str]) -> tuple[str, list[str]]:
    """Of a long message, only the first sentence stands in the first line."""
    first, stop, rest = text.partition(". ")
    if len(text) <= _LONG or not rest or first.count("`") % 2:
        return text, details
    return first + stop.strip(), [rest, *details]


def _words(plan: Plan | None, finding: Finding, whole: bool = False) -> tuple[str, list[str]]:
    text, hosts = finding.message, finding.hosts
    most = len(hosts) if whole else _FEW_NAMES
    names = name_some(hosts, most)
    if plan and len(hosts) > 1 and text.startswith("hosts "):
        text = counted_hosts(plan, hosts) + text.removeprefix("hosts")
    elif plan and hosts and not finding.destinations:
        names = listed_hosts(plan, hosts, most)
    details = [f"hosts: {names}"] if hosts else []
    if whole and finding.missing:
        details.append(f"flags: {' '.join(finding.missing)}")
    return text, details


def entries(plan: Plan, findings: Sequence[Finding], lines: int = MOST_LINES) -> list[Entry]:
    """Folded until they fit. Every rule, and every cause of an error, keeps a line regardless."""
    by_rule = grouped(((f.rule, f.severity, f.waived), f) for f in findings).values()
    for most in _STEPS:
        found = [each for alike in by_rule for each in _of_one_rule(plan, alike, most)]
        if sum(each.lines for each in found) <= lines:
            return found
    return list(map(_bare, found))


def _bare(full: Entry) -> Entry:
    lacks = [line for line in full.details if not line.startswith(("hosts: ", "also at: "))]
    text = "; ".join([full.text.removesuffix("."), *lacks])
    return Entry(replace(full.finding, remedy=""), text, is_cut=True)


def _of_one_rule(plan: Plan, findings: Sequence[Finding], most: int) -> Iterator[Entry]:
    sets = list(grouped(((f.cause or f, f.location, f.remedy), f) for f in findings).values())
    if len(sets) > most:
        sets = list(grouped((_cause(finding), finding) for finding in findings).values())
    is_error = findings[0].severity is Severity.ERROR
    shown = len(sets) if is_error or len(sets) <= most + 1 else most
    for alike in sets[:shown]:
        yield entry(plan, alike[0]) if len(alike) == 1 else _joined(plan, alike, most)
    if rest := [finding for alike in sets[shown:] for finding in alike]:
        first = replace(rest[0], hosts=_hosts(rest), remedy="")
        on = f", on {some_hosts(plan, first.hosts)}" if first.hosts else ""
        yield Entry(first, f"{len(rest)} more findings of this rule{on}", is_cut=True)


def _cause(finding: Finding) -> str:
    """The hosts tell the pools, so a message that differs only in those has the same cause."""
    pools = _POOLS.match(finding.message) if finding.hosts else None
    return finding.cause or finding.message[pools.end() if pools else 0 :]


def _joined(plan: Plan, alike: Sequence[Finding], most: int) -> Entry:
    first = replace(alike[0], hosts=_hosts(alike), message=_cause(alike[0]))
    pools = sorted({plan.hosts[name].pool for name in first.hosts if name in plan.hosts})
    if _POOLS.match(alike[0].message):
        label = f"pool{'s' * (len(pools) > 1)} {name_some(pools, 4)}"
        first = replace(first, message=f"{label}: {first.message}")
    text, details = _words(plan, first)
    parts: list[_Part] = [
        (f.destinations or f.hosts, {f.missing}) for f in alike if f.cause and f.missing
    ]
    is_cut = len(parts) > min(most, _FEW_PARTS)
    if is_cut:
        parts = _by_generation(plan, parts)
        parts[most - 1 :] = [_together(parts[most - 1 :])] if parts[most - 1 :] else []
    if parts:
        lacks = [_lack(plan, hosts, flags) for hosts, flags in parts]
        details = [*lacks, *(details if first.destinations else ())]
    if others := list(dict.fromkeys(f.location for f in alike if f.location != first.location)):
        places = (f"{at.file.rpartition('/')[2]}:{at.line}" for at in others if at)
        details.append(f"also at: {name_some(places, 3)}")
    is_cut |= bool(others) or len({f.remedy for f in alike}) > 1
    return Entry(first, *_headed(text, details), is_cut)


_Part = tuple[Sequence[str], set[tuple[str, ...]]]
"""Hosts, and the sets of flags that one or another of them lacks."""


def _by_generation(plan: Plan, parts: Iterable[_Part]) -> list[_Part]:
    found = grouped(
        (cpu and generation(cpu), ((name,), flags))
        for hosts, flags in parts
        for name in hosts
        for cpu in [plan.hosts[name].cpu]
    )
    return sorted(map(_together, found.values()), key=lambda part: -len(part[0]))


def _together(parts: Sequence[_Part]) -> _Part:
    hosts = sorted({name for names, _ in parts for name in names})
    return hosts, {flags for _, sets in parts for flags in sets}


def _lack(plan: Plan, hosts: Sequence[str], sets: set[tuple[str, ...]]) -> str:
    by_all, by_any = set.intersection(*map(set, sets)), set[str]().union(*sets)
    lead = f"{some_hosts(plan, hosts)} lack{'s' * (len(hosts) == 1)}"
    if not by_all:
        return f"{lead} some of {listing(by_any)}"
    return f"{lead} {listing(by_all)}" + ("; some lack more" if by_any - by_all else "")


def _hosts(findings: Iterable[Finding]) -> tuple[str, ...]:
    return tuple(sorted({name for finding in findings for name in finding.hosts}))


def entries_text(found: Iterable[Entry]) -> Iterator[str]:
    above: list[str] = []
    for each in found:
        finding, notes = each.finding, each.notes
        where = f"{one_line(str(finding.location))}: " if finding.location else ""
        tag = coloured(finding.severity, f"{finding.severity} [{one_line(finding.rule)}]")
        yield f"{where}{tag} {one_line(each.text)}"
        yield from (f"  {one_line(line)}" for line in each.details)
        for note in notes:
            yield (
                f"  {note.partition(' ')[0]} as above" if notes == above else f"  {printable(note)}"
            )
        above = notes
