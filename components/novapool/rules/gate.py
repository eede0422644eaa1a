"""Runs the rules of `impact` inside `up`, against the input that each host runs under."""

import datetime
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from novapool.impact.compare import compare
from novapool.impact.deployed import GuardedChange, guarded_changes
from novapool.plan import Plan
from novapool.rules import earlier, guard
from novapool.rules.catalogue import judge, waive
from novapool.rules.model import Finding, Rule, Severity, errors_in
from novapool.schedule.update import Update

RECORD_UNREAD = Rule(
    "record-unread",
    "error",
    "Without the deployed input, `up` cannot tell what a change does to running guests.",
    "Use the release of novapool that deployed it, or a later one. If the record is damaged, "
    "delete the ConfigMap FLEET-record and run `up` with the fleet file that is deployed.",
)
_Objection = tuple[str, str]
"""A rule's id and a host."""


class _Step(NamedTuple):
    """From one recorded input to the new one."""

    findings: Sequence[Finding] = ()
    changes: Sequence[GuardedChange] = ()
    dropped: Mapping[str, earlier.Dropped] = {}

    @property
    def objections(self) -> set[_Objection]:
        found = {(f.rule, host) for f in errors_in(self.findings) for host in f.hosts}
        return found | {(guard.RULES[c.kind].id, c.host) for c in self.changes}


@dataclass
class Gate:
    """It asks in two rounds, `concerned` and `reverts`. Give it an `update` with each answer."""

    update: Update
    packed: str
    today: datetime.date
    _steps: dict[int, _Step | None] = field(default_factory=dict)

    def look_ahead(self) -> None:
        """Does the part of the work that needs only the record."""
        for number in self._open:
            self._step(number)

    @property
    def concerned(self) -> set[str]:
        """The hosts whose pod's age and whose servers decide."""
        steps = filter(None, map(self._step, self._open))
        hosts = {host for step in steps for _, host in step.objections}
        hosts.update(change.host for change in self.update.changes if change.kind == "backend")
        return hosts & self.update.plan.hosts.keys()

    @property
    def forgetting(self) -> dict[str, earlier.Dropped]:
        """The hosts that lose an entry of `earlier`. Their guests decide."""
        steps = filter(None, map(self._step, self._open))
        return {host: gone for step in steps for host, gone in step.dropped.items()}

    def reverts(self) -> dict[_Objection, str]:
        """The objections that an earlier input would not raise, with the time when it ended."""
        history, found = self.update.snapshot.record.history, dict[_Objection, str]()
        for number in self._open:
            step = self._step(number)
            raised = {o for o in step.objections if self._base(o[1]) == number} if step else set()
            raised = {o for o in raised if o[0] not in _NO_REVERT and self._is_occupied(o[1])}
            for prior in reversed(range(number)):
                if raised and history[prior].settled and (back := self._step(prior)):
                    plan = self._plan(prior)
                    clear = {o for o in raised - back.objections if plan and o[1] in plan.hosts}
                    found |= dict.fromkeys(clear, history[prior + 1].since)
                    raised -= clear
        return found

    def undone(self) -> set[_Objection]:
        """The reverts on hosts where no guest has started under what is reverted."""
        untouched = self.update.snapshot.untouched
        return {o for o, since in self.reverts().items() if (o[1], since) in untouched}

    def changes(self, undone: Collection[_Objection]) -> list[GuardedChange]:
        """A DaemonSet can be ahead of its pods, so the record says best what backend a host has."""
        history, concerned = self.update.snapshot.record.history, self.concerned
        found, recorded = list[GuardedChange](), set[str]()
        for number in self._open:
            step, old = self._step(number), self._plan(number)
            if step and old and history[self._open[0]].settled:
                ours = {n for n, host in old.hosts.items() if host.has_our_compute}
                hosts = {name for name in ours & concerned if self._base(name) == number}
                found += (c for c in step.changes if c.kind == "backend" and c.host in hosts)
                recorded |= hosts
        found += (c for c in self.update.changes if c.kind != "backend" or c.host not in recorded)
        return [c for c in found if (guard.RULES[c.kind].id, c.host) not in undone]

    def findings(self) -> list[Finding]:
        undone, empty = self.undone(), self.update.snapshot.empty
        changes = self.changes(undone)
        found = guard.guard(self.update.plan, changes, {c.service for c in changes} - set(empty))
        for number in self._open:
            if (step := self._step(number)) is None:
                return [RECORD_UNREAD("the input that is deployed cannot be loaded")]
            for finding in step.findings:
                found += (f for f in self._graded(finding, number, undone) if f not in found)
        plan, snapshot = self.update.plan, self.update.snapshot
        return found + waive(earlier.in_use(plan, snapshot, self.forgetting), plan, self.today)

    def _graded(
        self, finding: Finding, number: int, undone: Collection[_Objection]
    ) -> Iterator[Finding]:
        if finding.severity is not Severity.ERROR or not finding.hosts:
            if number == self._open[0]:
                yield finding
            return
        ours = (host for host in finding.hosts if self._base(host) == number)
        hosts = [host for host in ours if (finding.rule, host) not in undone]
        if busy := tuple(filter(self._is_occupied, hosts)):
            yield replace(finding, hosts=busy)
        if idle := tuple(host for host in hosts if not self._is_occupied(host)):
            message = f"{finding.message}; these hosts have no servers, so it goes ahead"
            yield replace(finding, severity=Severity.WARNING, message=message, hosts=idle)

    @property
    def _open(self) -> range:
        """The inputs that a host can be running under: the last settled one, and those after."""
        history = self.update.snapshot.record.history
        settled = [number for number, step in enumerate(history) if step.settled]
        return range(max(settled, default=0), len(history))

    def _base(self, host: str) -> int:
        snapshot, numbers = self.update.snapshot, self._open
        started = snapshot.compute_started.get(host, "")
        taken = (n for n in numbers if snapshot.record.history[n].since <= started)
        # Before the first settled input, an older pod runs under one that was never recorded.
        return max(taken, default=numbers[0] if snapshot.record.history[numbers[0]].settled else -1)

    def _is_occupied(self, host: str) -> bool:
        planned = self.update.plan.hosts.get(host)
        return not planned or planned.service not in self.update.snapshot.empty

    def _plan(self, number: int) -> Plan | None:
        applied = self.update.snapshot.record.history[number]
        return self.update.plan if applied.text == self.packed else applied.plan

    def _step(self, number: int) -> _Step | None:
        if number not in self._steps:
            applied, new = self.update.snapshot.record.history[number], self.update.plan
            if applied.text == self.packed:
                self._steps[number] = _Step()
            elif applied.plan:
                change = compare(applied.plan, new)
                findings = waive(judge("change", change), new, self.today)
                self._steps[number] = _Step(
                    findings, guarded_changes(*change.deployed), earlier.dropped(applied.plan, new)
                )
            else:
                self._steps[number] = None
        return self._steps[number]


# These leave guests without their pods, whatever was deployed before.
_NO_REVERT = {guard.RULES[kind].id for kind in ("remove-host", "hand-back", "replace")}
