"""Applies the policies over one run of Pulumi: to each resource, and then to the whole stack."""

import dataclasses
import datetime
import functools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from novapool.fleet.validation import suggestion
from novapool.plan import Finding, Plan, Severity
from novapool.plan.rules import RULES
from novapool.plan.rules.waivers import WAIVER_RULE, apply_waivers
from novapool.policy.catalogue import FACTS, Policy
from novapool.policy.rules.coverage import OPAQUE_KINDS
from novapool.readback.objects import AGGREGATE, POD_PATHS, Resource
from novapool.readback.stack import Facts, Stack, load_facts, no_facts, rebuild_plan

_KINDS = {"ConfigMap", "Secret", "Node", "Release", *POD_PATHS, *OPAQUE_KINDS}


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
        if any(each.rule == policy.rule.id and each.expires >= self._today for each in waivers):
            return []  # Only the whole stack shows whether it runs on the waiver's hosts alone.
        found = _apply(policy, Stack([resource], self._facts, complete=False), settings)
        self._reported.update(map(_identity, found))
        return found

    def see_stack(self, resources: Iterable[Resource]) -> None:
        ordered = sorted(resources, key=lambda each: each.urn)
        self._stack, self._plan, self._waived = Stack(ordered, self._facts), None, []

    def on_stack(self, policy: Policy, settings: Mapping[str, Any]) -> list[Finding]:
        """The violations in the stack last seen that are neither waived nor reported already."""
        if unknown := sorted(settings.keys() - policy.settings.keys()):
            # Pulumi lets them through, and a misspelt floor would be no floor.
            message = f"has no setting {unknown[0]!r}{suggestion(unknown[0], [*policy.settings])}"
            return [Finding(policy.rule.id, Severity.ERROR, f"this policy {message}")]
        if policy.subject == "plan" and self._settings is None:
            policy = FACTS  # Nobody else would say that this rule had nothing to judge.
        subject: Plan | Stack = self._stack
        if policy.subject == "plan":
            subject = self._plan = self._plan or rebuild_plan(self._stack)
        found = _apply(policy, subject, {} if policy is FACTS else settings)
        found = [each for each in found if _identity(each) not in self._reported]
        found = [each for each in self._with_waivers(found) if each.rule != WAIVER_RULE]
        self._waived += (each for each in found if each.waived)
        return [each for each in found if not each.waived]

    def waivers(self) -> list[Finding]:
        """What was waived so far, and the waivers that do nothing."""
        return [*self._waived, *self._with_waivers([])]

    def _with_waivers(self, findings: list[Finding]) -> list[Finding]:
        return apply_waivers(findings, self._facts.plan, RULES, self._today)


def _apply(policy: Policy, subject: Plan | Stack, settings: Mapping[str, Any]) -> list[Finding]:
    given = {name: settings[name] for name in policy.settings if name in settings}
    rule = dataclasses.replace(policy.rule, check=functools.partial(policy.rule.check, **given))
    return [each for each in rule(subject) if each.severity is not Severity.INFO]


def _identity(finding: Finding) -> tuple[str, object, str]:
    return finding.rule, finding.location, finding.message
