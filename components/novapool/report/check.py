"""What `check` prints: a fleet's pools, hardware and zones, and its findings."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from novapool.base.words import count, name_some, one_line, printable
from novapool.fleet import Location, Problem
from novapool.fleet.schema import DEFAULT_POOL
from novapool.plan import Plan
from novapool.plan.words import generations, group_title, guest_title
from novapool.report.findings import Entry, entries, entries_text, entry
from novapool.report.text import Command, table
from novapool.rules.model import Finding, Severity, tally

_ANNOTATION_DATA = str.maketrans({"%": "%25", "\n": "%0A"})
_ANNOTATION_PROPERTY = _ANNOTATION_DATA | str.maketrans({":": "%3A", ",": "%2C"})
_MOST_ROWS = 15
_REST = (
    "Findings are folded. `novapool check FLEET --all` shows each with its own remedy, and "
    "`novapool explain FLEET HOST` those of one host."
)


def check_json(plan: Plan, findings: Sequence[Finding]) -> dict[str, Any]:
    keys = ("pool", "group", "zone", "aggregates", "runs_compute")
    hosts = {name: {key: getattr(host, key) for key in keys} for name, host in plan.hosts.items()}
    return {"findings": [finding.to_json() for finding in findings], "hosts": hosts}


def check_text(
    plan: Plan, findings: Sequence[Finding], *, github: bool = False, whole: bool = False
) -> Iterator[str]:
    """With `github`, the findings are workflow commands, which show on a pull request's lines."""
    yield from _tables(plan, whole)
    yield from findings_lines(plan, findings, github=github, whole=whole)
    yield f"{count(len(plan.hosts), 'host')}: {tally(findings)}"


def findings_lines(
    plan: Plan, findings: Sequence[Finding], *, github: bool = False, whole: bool = False
) -> Iterator[str]:
    found = [entry(plan, f, whole) for f in findings] if whole else entries(plan, findings)
    yield from map(_finding_annotation, found) if github else entries_text(found)
    if any(each.is_cut for each in found):
        yield _REST


def _tables(plan: Plan, whole: bool) -> Iterator[str]:
    def about_pool(name: str) -> Sequence[str]:
        pool = plan.pools[name]
        guest = str(pool.guest) if whole else guest_title(pool.guest)
        hardware = name_some(generations(plan, pool.hosts), 2)
        images, link = pool.settings.images.kind, pool.settings.live_migration_interface
        return guest, images, link or "-", hardware or "-"

    pools = {name: pool.hosts for name, pool in plan.pools.items()}
    shown, rest = _largest("pools", pools, whole)
    header = ("POOL", "HOSTS", "VCPU", "IMAGES", "MIGRATION", "HARDWARE")
    yield from (*table(header, ((p, len(pools[p]), *about_pool(p)) for p in shown)), *rest)
    if plan.fleet.spec.pools and (left := pools.get(DEFAULT_POOL)):
        yield f"In `default`, as they match no pool: {name_some(left, len(left) if whole else 8)}"
    by_cpu = plan.fleet.spec.zones.by == "cpu" and plan.zones == plan.groups
    if plan.groups:
        shown, rest = _largest("groups", plan.groups, whole)
        rows = ((group_title(plan, group), len(plan.groups[group])) for group in shown)
        yield from ("", *table(("CPU GROUP" + " AND ZONE" * by_cpu, "HOSTS"), rows), *rest)
    if plan.zones and not by_cpu:
        shown, rest = _largest("zones", plan.zones, whole)
        yield from ("", *table(("ZONE", "HOSTS"), ((z, len(plan.zones[z])) for z in shown)), *rest)
    yield ""


def _largest(
    plural: str, members: Mapping[str, Sequence[str]], whole: bool
) -> tuple[list[str], list[str]]:
    """The names for a table, and a line on the others if there are any."""
    if whole or len(members) <= _MOST_ROWS + 1:
        return list(members), []
    ranked = sorted(members, key=lambda name: -len(members[name]))
    shown, rest = ranked[:_MOST_ROWS], ranked[_MOST_ROWS:]
    hosts = count(sum(len(members[name]) for name in rest), "host")
    return sorted(shown), [f"and {len(rest)} more {plural} with {hosts}; --all lists them"]


def input_annotations(problems: Iterable[Problem]) -> Iterator[str]:
    for problem in problems:
        yield _annotation("error", "invalid input", problem.location, str(problem))


def _finding_annotation(found: Entry) -> str:
    finding = found.finding
    level = "notice" if finding.severity is Severity.INFO else finding.severity.value
    text = "\n  ".join([f"[{finding.rule}] {found.text}", *found.details, *found.notes])
    return _annotation(level, finding.rule, finding.location, text)


def _annotation(level: str, title: str, at: Location | None, text: str) -> Command:
    place = {"file": _in_repository(at.file), "line": at.line} if at else {}
    given = ",".join(
        f"{key}={one_line(str(value)).translate(_ANNOTATION_PROPERTY)}"
        for key, value in (place | {"title": f"novapool: {title}"}).items()
        if value
    )
    return Command(f"::{level} {given}::{printable(text).translate(_ANNOTATION_DATA)}")


def _in_repository(file: str) -> str:
    path = Path(printable(file)).resolve()
    root = Path(os.environ.get("GITHUB_WORKSPACE", "")).resolve()
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
