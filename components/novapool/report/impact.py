"""An impact in words."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from novapool.base.words import count, name_some
from novapool.impact.hosts import Effect, Move
from novapool.impact.paths import OldGuests, PathChange
from novapool.plan import Plan
from novapool.report.blocks import Item, Report, Section
from novapool.rules.change import Impact
from novapool.rules.model import Finding, Severity, tally

_FEW_FINDINGS = 6
_LONGEST_REMEDY = 750
_POD_WORDS = {"outdated": "becomes outdated, and is replaced only by a rollout"}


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
    effects = sorted(change.effects.items(), key=lambda pair: (pair[0].status, -len(pair[1])))
    sections = [
        Section("Findings", [finding_item(finding) for finding in _varied(impact.findings)]),
        Section("Hosts", [_effect(*pair) for pair in effects]),
        Section("nova.conf", list(_conf(impact))),
        Section("Other changes", [Item(_move(move)) for move in change.others]),
        Section("Running guests", [_old_guests(plan, guests) for guests in change.old_guests]),
        Section("Migration paths lost", _paths(plan, change.lost)),
        Section("Migration paths gained", _paths(plan, change.gained)),
        Section("Resolved findings", list(map(_brief, impact.resolved)), folded=True),
    ]
    return Report(title, [_summary(impact), *_by_rule(impact.findings)], sections)


def finding_item(finding: Finding) -> Item:
    # A remedy's further lines are YAML to paste.
    remedy, *snippet = finding.remedy.split("\n")
    if len(remedy) > _LONGEST_REMEDY:  # It lists hundreds of hosts.
        remedy = f"{remedy[: _LONGEST_REMEDY // 3]}… (`novapool impact --json` has the rest)"
    snippet = [line.strip() for line in snippet]
    brief = _brief(finding)
    more = {"at": finding.location, "waived": finding.waived, "remedy": remedy}
    details = [*brief.details, *(f"{label}: {text}" for label, text in more.items() if text)]
    return Item(brief.text, details, finding.severity.value, snippet)


def _varied(findings: Sequence[Finding]) -> Sequence[Finding]:
    """Of many, one of each rule first, so that a shortened list hides no rule behind another."""
    if len(findings) <= _FEW_FINDINGS:
        return findings
    turns = defaultdict[tuple[str, Severity], Iterator[int]](itertools.count)
    gravity = list(Severity).index
    return sorted(findings, key=lambda f: (gravity(f.severity), next(turns[f.rule, f.severity])))


def _by_rule(findings: Sequence[Finding]) -> Iterator[str]:
    if len(findings) > _FEW_FINDINGS:
        rules = Counter(finding.rule for finding in findings)
        yield f"By rule: {', '.join(f'{n} `{rule}`' for rule, n in rules.items())}."


def _brief(finding: Finding) -> Item:
    hosts = [f"hosts: {name_some(finding.hosts)}"] if finding.hosts else []
    return Item(f"`{finding.rule}` {finding.message}", hosts)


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


def _effect(effect: Effect, hosts: Sequence[str]) -> Item:
    details = [_move(move) for move in effect.moves]
    for verb, aggregates in (("joins", effect.joins), ("leaves", effect.leaves)):
        if aggregates:
            details.append(f"{verb} {', '.join(f'`{name}`' for name in aggregates)}")
    pods = (("nova-compute", effect.nova_compute), ("libvirt", effect.libvirt))
    if actions := [f"{pod} {_POD_WORDS.get(action, action)}" for pod, action in pods if action]:
        details.append("; ".join(actions))
    text = f"{count(len(hosts), 'host')} in pool `{effect.pool}`: {name_some(hosts, 8)}"
    return Item(text, details, effect.status)


def _move(move: Move) -> str:
    if move.what == "CPU flags":
        parts = (("lost", move.old), ("gained", move.new))
        return "; ".join(f"CPU flags {verb}: {flags}" for verb, flags in parts if flags)
    old = f"`{move.old}` → " if move.old else ""
    return f"{move.what}: {old}{f'`{move.new}`' if move.new else 'none'}"


def _conf(impact: Impact) -> Iterator[Item]:
    by_lines: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for effect, hosts in impact.change.effects.items():
        if effect.nova_conf:
            by_lines[effect.nova_conf][effect.pool] += len(hosts)
    for lines, pools in by_lines.items():
        names = name_some((f"`{pool}`" for pool in pools), 8)
        yield Item(f"{count(pools.total(), 'host')} in {names}", code=lines)


def _old_guests(plan: Plan, guests: OldGuests) -> Item:
    kept = f"`{guests.old}`"
    if guests.old == guests.new:
        text = f"keep the CPU that {kept} gave them before the change"
    else:
        text = f"keep {kept}; after a hard reboot they get `{guests.new}`"
    details = [f"they can still go to {_hosts(plan, guests.destinations)}"]
    if guests.closed:
        details.append(f"unlike new guests, they cannot go to {_hosts(plan, guests.closed)}")
    return Item(f"Guests on {_hosts(plan, guests.hosts)} {text}", details)


def _paths(plan: Plan, changes: Iterable[PathChange]) -> list[Item]:
    largest = sorted(changes, key=lambda change: -len(change.sources) * len(change.destinations))
    return [
        Item(f"from {_hosts(plan, p.sources)} to {_hosts(plan, p.destinations)}", p.reasons)
        for p in largest
    ]


def _hosts(plan: Plan, names: Sequence[str]) -> str:
    """A few hosts by name; more by their pools and CPU groups."""
    if len(names) <= 3:
        return ", ".join(names) or "no other host"
    hosts = [plan.hosts[name] for name in names]
    pools = name_some(sorted({f"`{host.pool}`" for host in hosts}), 4)
    groups = name_some(sorted({f"`{host.group or 'unknown'}`" for host in hosts}), 4)
    return f"{len(names)} hosts in {pools} (CPU {groups})"
