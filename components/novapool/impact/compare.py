"""The impact of going from one plan to another. It needs no credentials."""

import dataclasses
import datetime
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from novapool.impact import hazards
from novapool.impact.deployed import deployed_by
from novapool.impact.guard import guard, guarded_changes, with_aggregate_changes
from novapool.impact.hosts import Effect, Move, Rendered, host_effects, restarts
from novapool.impact.membership import LiveAggregate, zone_changes
from novapool.impact.others import other_changes
from novapool.impact.paths import OldGuests, PathChange, PathComparison, cohorts
from novapool.plan import Finding, Plan, Severity, check
from novapool.plan.rules.waivers import waive


@dataclass(frozen=True)
class Impact:
    plan: Plan
    """The new one."""
    effects: Mapping[Effect, tuple[str, ...]]
    lost: Sequence[PathChange]
    gained: Sequence[PathChange]
    old_guests: Sequence[OldGuests]
    findings: Sequence[Finding]
    """What the change brings, and every error that would stop `up`."""
    resolved: Sequence[Finding]
    others: Sequence[Move] = ()

    @property
    def restarts(self) -> dict[str, list[str]]:
        return restarts(self.effects)

    def to_json(self) -> dict[str, Any]:
        return {
            "restarts": self.restarts,
            "findings": [each.to_json() for each in self.findings],
            "resolved": [each.to_json() for each in self.resolved],
            "changes": [
                {"hosts": hosts, **effect._asdict(), "moves": [m._asdict() for m in effect.moves]}
                for effect, hosts in self.effects.items()
            ],
            "other_changes": [each._asdict() for each in self.others],
            "paths": {"lost": list(map(vars, self.lost)), "gained": list(map(vars, self.gained))},
            "old_guests": [
                vars(each) | {key: str(getattr(each, key)) for key in ("old", "new")}
                for each in self.old_guests
            ],
        }


def compare(old: Plan, new: Plan, today: datetime.date) -> Impact:
    before, after = Rendered.of(old), Rendered.of(new)
    members = cohorts(old, new)
    paths = PathComparison(members)
    lost, gained = paths.lost_and_gained()
    old_guests = paths.old_guests()
    then, now = check(old, today), check(new, today)
    change = hazards.Change(old, new, members, old_guests)
    findings = [
        *(
            found
            for each in hazards.RULES
            for found in (waive(each(change), new, today) if each.waivable else each(change))
        ),
        *(each for each in now if each.severity is Severity.ERROR),
        *_guarded(before, after),
        *_only_in((each for each in now if each.severity is not Severity.ERROR), then),
    ]
    findings.sort(key=lambda each: list(Severity).index(each.severity))
    resolved = _only_in((each for each in then if each.severity is not Severity.INFO), now)
    effects = host_effects(before, after)
    others = other_changes(old, new)
    return Impact(new, effects, lost, gained, old_guests, findings, list(resolved), others)


def _guarded(old: Rendered, new: Rendered) -> list[Finding]:
    was, becomes = (deployed_by(each.plan, each.pools.values()) for each in (old, new))
    held = [
        LiveAggregate(each.name, "", each.zone, each.metadata, frozenset(each.members))
        for each in old.plan.aggregates.values()
    ]
    running = {host.service for host in old.plan.hosts.values() if host.runs_compute}
    zones = (each for each in zone_changes(new.plan, held) if each.member in running)
    changes = with_aggregate_changes(new.plan, guarded_changes(was, becomes), zones, ())
    return guard(new.plan, changes, None)


def _only_in(findings: Iterable[Finding], others: Iterable[Finding]) -> Iterator[Finding]:
    """The findings, less the hosts that already have their like among the others.

    Messages hold counts and examples, so they tell apart only the findings that have no hosts.
    """

    def key(finding: Finding) -> tuple[object, ...]:
        detail = finding.missing if finding.hosts else finding.message
        return finding.rule, finding.severity, detail

    known: dict[tuple[object, ...], set[str]] = {}
    for other in others:
        known.setdefault(key(other), set()).update(other.hosts)
    for finding in findings:
        if key(finding) not in known:
            yield finding
        elif hosts := tuple(host for host in finding.hosts if host not in known[key(finding)]):
            yield dataclasses.replace(finding, hosts=hosts)
