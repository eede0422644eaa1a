"""An impact in words."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from novapool.base.words import code, count, name_some
from novapool.report.blocks import Item, Report, Section
from novapool.report.changes import guests_section, hosts_section, move_text, paths_section
from novapool.report.findings import Entry, entries
from novapool.rules.change import Impact
from novapool.rules.model import Finding, Severity, tally

_FEW_FINDINGS = 6
_LONGEST_REMEDY = 750
_REST = "`novapool impact --json` has them all"


def impact_json(impact: Impact) -> dict[str, Any]:
    change = impact.change
    return {
        "restarts": change.restarts,
        "findings": [finding.to_json() for finding in impact.findings],
        "resolved": [finding.to_json() for finding in impact.resolved],
        "changes": [
            {"hosts": hosts, **effect._asdict(), "moves": [m._asdict() for m in effect.moves]}
            for effect, hosts in change.effects.items()
        ],
        "other_changes": [move._asdict() for move in change.others],
        "paths": {"lost": list(map(vars, change.lost)), "gained": list(map(vars, change.gained))},
        "old_guests": [
            vars(guests) | {"old": str(guests.old), "new": str(guests.new)}
            for guests in change.old_guests
        ],
    }


def impact_report(impact: Impact, title: str) -> Report:
    change, plan = impact.change, impact.change.new
    found = _varied(entries(plan, impact.findings))
    resolved = [Item(*_brief(each)) for each in entries(change.old, impact.resolved)]
    sections = [
        Section("Findings", list(map(finding_item, found))),
        hosts_section(change),
        Section("nova.conf", list(_conf(impact))),
        Section("Other changes", [Item(move_text(plan, move)) for move in change.others]),
        guests_section(change),
        paths_section("Migration paths lost", plan, change.lost),
        paths_section("Migration paths gained", plan, change.gained),
        Section("Resolved findings", resolved, folded=True),
    ]
    folded = [f"Findings are folded; {_REST}."] if any(each.is_cut for each in found) else []
    return Report(title, [_summary(impact), *_by_rule(impact.findings), *folded], sections)


def finding_item(found: Entry) -> Item:
    text, details = _brief(found)
    details += [f"at: {found.finding.location}"] if found.finding.location else []
    snippet: list[str] = []
    for note in found.notes:
        # A remedy's further lines are YAML to paste.
        note, *snippet = [note] if found.finding.waived else note.split("\n")
        if len(note) > _LONGEST_REMEDY:  # It lists hundreds of hosts.
            note = f"{note[: _LONGEST_REMEDY // 3]}… (`novapool impact --json` has the rest)"
        details.append(note)
    return Item(text, details, found.finding.severity.value, [line.strip() for line in snippet])


def _varied(found: Sequence[Entry]) -> Sequence[Entry]:
    """Of many, one of each rule first, so that a shortened list hides no rule behind another."""
    if len(found) <= _FEW_FINDINGS:
        return found
    turns = defaultdict[tuple[str, Severity], Iterator[int]](itertools.count)

    def rank(each: Entry) -> tuple[int, int]:
        rule, severity = each.finding.rule, each.finding.severity
        return list(Severity).index(severity), next(turns[rule, severity])

    return sorted(found, key=rank)


def _by_rule(findings: Sequence[Finding]) -> Iterator[str]:
    if len(findings) > _FEW_FINDINGS:
        rules = Counter(finding.rule for finding in findings)
        yield f"By rule: {', '.join(f'{n} `{rule}`' for rule, n in rules.items())}."


def _brief(found: Entry) -> tuple[str, list[str]]:
    return f"{code(found.finding.rule)} {found.text}", list(found.details)


def _summary(impact: Impact) -> str:
    statuses: Counter[str] = Counter()
    for effect, hosts in impact.change.effects.items():
        statuses[effect.status] += len(hosts)
    changed = ", ".join(f"{count(n, 'host')} {status}" for status, n in sorted(statuses.items()))
    compute, libvirt = (count(len(hosts), "host") for hosts in impact.change.restarts.values())
    pods = f"Pods replaced or outdated: nova-compute on {compute}, libvirt on {libvirt}"
    if not any(impact.change.restarts.values()):
        pods = "No pod restarts"
    return f"{changed or 'No host changes'}. {pods}. Findings: {tally(impact.findings)}."


def _conf(impact: Impact) -> Iterator[Item]:
    by_lines: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for effect, hosts in impact.change.effects.items():
        if effect.nova_conf:
            by_lines[effect.nova_conf][effect.pool] += len(hosts)
    for lines, pools in by_lines.items():
        names = name_some(map(code, pools), 8)
        yield Item(f"{count(pools.total(), 'host')} in {names}", code=lines)
