"""Applies the policies over one run of Pulumi: to each resource, and then to the whole stack."""

import datetime
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from novapool.fleet.validation import suggestion
from novapool.plan import Plan
from novapool.readback.objects import AGGREGATE, POD_PATHS, Resource
from novapool.readback.stack import Facts, Stack, load_facts, no_facts, rebuild_plan
from novapool.rules.catalogue import checks, faulty_waivers, own_findings, waive
from novapool.rules.model import Check, Finding, Severity
from novapool.rules.stack import OPAQUE_KINDS
from novapool.rules.standards import ATTACKS

_KINDS = {"ConfigMap", "Secret", "Node", "Release", *POD_PATHS, *OPAQUE_KINDS}
_ON_PLANS = {c.rule.id: c for c in (*checks("plan"), *checks("standard")) if c.rule.policy}
_ON_STACKS = {check.rule.id: check for check in checks("stack")}
POLICIES = _ON_STACKS | {id: check for id, check in _ON_PLANS.items() if id not in _ON_STACKS}
FACTS = POLICIES["facts"]
"""It comes first, because the others work from its settings."""
EARLY = (
    "configmap-credential",
    "image-unpinned",
    "libvirt-update-strategy",
    "migration-insecure",
    "nova-state",
)
"""These are given each resource before it is applied, and at last the whole stack."""
SETTINGS: Mapping[str, dict[str, dict[str, Any]]] = {
    "facts": {
        "file": {"type": "string"},
        "openstack_release": {"type": "string"},
        "waivers": {"type": "array", "items": {"type": "object"}},
    },
    "cpu-floor": {
        "level": {"type": "integer", "minimum": 1, "maximum": 4},
        "mitigations": {"type": "array", "items": {"enum": list(ATTACKS)}},
    },
    "image-unpinned": {"require_digest": {"type": "boolean"}},
}
"""The JSON Schema of each setting. They are the keyword arguments of the rule's function."""

Policy = Check[Any]


def is_of_interest(type: str) -> bool:
    return type == AGGREGATE or Resource(type, "", {}).kind in _KINDS


class Judge:
    def __init__(self, root: Path, today: datetime.date) -> None:
        self._root, self._today = root, today
        self._settings: Mapping[str, Any] | None = None
        self._facts: Facts = no_facts(f"the policy `{FACTS.rule.id}` is disabled")
        self._reported: set[tuple[str, object, str]] = set()
        self._waived: list[Finding] = []
        self._stack = Stack((), self._facts)
        self._plan: Plan | None = None

    def configure(self, settings: Mapping[str, Any]) -> None:
        """Takes the settings of `facts`."""
        if settings != self._settings:
            self._facts = load_facts(settings, self._root)
            self._settings = settings

    def on_resource(
        self, policy: Policy, resource: Resource, settings: Mapping[str, Any]
    ) -> list[Finding]:
        """The violations that must stop this resource."""
        waivers = self._facts.plan.fleet.spec.waivers
        if any(w.rule == policy.rule.id and w.expires >= self._today for w in waivers):
            return []  # Only the whole stack shows whether it runs on the waiver's hosts alone.
        found = _apply(policy, Stack([resource], self._facts, complete=False), settings)
        self._reported.update(map(_identity, found))
        return found

    def see_stack(self, resources: Iterable[Resource]) -> None:
        ordered = sorted(resources, key=lambda resource: resource.urn)
        self._stack, self._plan, self._waived = Stack(ordered, self._facts), None, []

    def on_stack(self, policy: Policy, settings: Mapping[str, Any]) -> list[Finding]:
        """The violations in the stack last seen that are neither waived nor reported already."""
        known = [*SETTINGS.get(policy.rule.id, ())]
        if unknown := sorted(settings.keys() - known):
            # Pulumi lets them through, and a misspelt floor would be no floor.
            hint = suggestion(unknown[0], known)
            return [policy.rule(f"this policy has no setting {unknown[0]!r}{hint}", level="error")]
        if policy.rule.id in _ON_STACKS:
            found = _apply(policy, self._stack, {} if policy is FACTS else settings)
        elif self._settings is None:
            # With `facts` disabled this rule has no hosts, and would pass without a word.
            found = FACTS(self._stack)
        else:
            self._plan = self._plan or rebuild_plan(self._stack)
            found = _apply(policy, self._plan, settings)
        return self._unwaived(f for f in found if _identity(f) not in self._reported)

    def own(self, severity: Severity) -> list[Finding]:
        """What the fleet's own rules find at this level. They judge its plan, as in `check`."""
        found = own_findings(self._facts.plan)
        return self._unwaived(finding for finding in found if finding.severity is severity)

    def waivers(self) -> list[Finding]:
        """What was waived so far, and the waivers that do nothing."""
        return [*self._waived, *faulty_waivers(self._facts.plan, self._today)]

    def _unwaived(self, findings: Iterable[Finding]) -> list[Finding]:
        found = waive(findings, self._facts.plan, self._today)
        self._waived += (finding for finding in found if finding.waived)
        return [finding for finding in found if not finding.waived]


def _apply(policy: Policy, subject: Plan | Stack, settings: Mapping[str, Any]) -> list[Finding]:
    given = {name: settings[name] for name in SETTINGS.get(policy.rule.id, ()) if name in settings}
    return [found for found in policy(subject, **given) if found.severity is not Severity.INFO]


def _identity(finding: Finding) -> tuple[str, object, str]:
    return finding.rule, finding.location, finding.message
