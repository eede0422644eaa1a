"""Every rule, and `check`, which runs them."""

import datetime

from novapool.plan.findings import Finding, Severity
from novapool.plan.model import Plan
from novapool.plan.rules import (
    adoption,
    consoles,
    drain,
    features,
    guest_cpu,
    hazards,
    images,
    nova_conf,
    one_way,
    placement,
    pods,
    settings,
    siblings,
    startup,
    storage,
    traits,
    zones,
)
from novapool.plan.rules.rule import Rule
from novapool.plan.rules.waivers import apply_waivers

_MODULES = (
    placement,
    zones,
    settings,
    storage,
    images,
    consoles,
    features,
    nova_conf,
    pods,
    startup,
    guest_cpu,
    traits,
    siblings,
    adoption,
    drain,
    one_way,
    hazards,
)
RULES: dict[str, Rule] = {each.id: each for module in _MODULES for each in module.RULES}


def check(plan: Plan, today: datetime.date) -> list[Finding]:
    """All findings for a plan, the gravest first, after the waivers that hold today."""
    findings = [finding for each in RULES.values() for finding in each(plan)]
    findings = apply_waivers(findings, plan, RULES, today)
    return sorted(findings, key=lambda finding: list(Severity).index(finding.severity))
