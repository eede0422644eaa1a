"""Finds the rules, runs those of one subject, and applies the fleet's waivers."""

import datetime
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import Any, Literal

from novapool.base.progress import tracked
from novapool.fleet import Waiver
from novapool.fleet.validation import suggestion
from novapool.plan import Plan
from novapool.plan.selection import selected, selector_faults
from novapool.rules.model import Check, Finding, Found, Rule, Severity, errors_in, gravest_first

Subject = Literal["plan", "change", "standard", "stack", "update", "status", "drain", "outcome"]
_APPLYING = "Applying rules"
_ON_GUESTS = ("architecture", "startup", "cpu", "migration")
MODULES: dict[Subject, tuple[str, ...]] = {
    "plan": ("catalogue", "placement", "settings", "storage", "images", "features", *_ON_GUESTS),
    "change": ("change", "releases", "guard"),
    "standard": ("standards",),
    "stack": ("stack", "objects"),
    "update": ("update", "site", "gate", "earlier", "network"),
    "status": ("status",),
    "drain": ("drain",),
    "outcome": ("outcomes",),
}
"""The modules of this package that hold each subject's rules. They load when first asked for."""

WAIVER = Rule(
    "waiver",
    "warning",
    "A waiver that has expired, or that names no waivable rule or no host, does nothing.",
    "Correct, renew or remove the waiver.",
)
OWN_RULES = Rule(
    "own-rules",
    "error",
    "A rule of your own that cannot run would let through what it is meant to stop.",
    "Correct the file that `rules` names.",
)


def check(plan: Plan, today: datetime.date) -> list[Finding]:
    """All findings for a plan, the gravest first, after the waivers that hold today."""
    findings = waive([*judge("plan", plan), *own_findings(plan)], plan, today)
    return gravest_first([*findings, *faulty_waivers(plan, today)])


def errors(plan: Plan, today: datetime.date) -> list[Finding]:
    """The errors among `check`'s findings, without the work for rules that cannot give one."""
    grave = tracked([check for check in checks("plan") if check.rule.level == "error"], _APPLYING)
    findings = [finding for check in grave for finding in check(plan)]
    return errors_in(waive([*findings, *own_findings(plan)], plan, today))


def judge(subject: Subject, judged: object) -> list[Finding]:
    """The findings of all built-in rules on that kind of subject, before any waiver."""
    return [finding for check in tracked(checks(subject), _APPLYING) for finding in check(judged)]


def checks(subject: Subject) -> list[Check[Any]]:
    return [value for value in _declared(subject) if isinstance(value, Check)]


def rules(*subjects: Subject) -> Iterator[Rule]:
    """The built-in rules of these subjects, or of all. One with two subjects comes twice."""
    for subject in subjects or MODULES:
        yield from (v.rule if isinstance(v, Check) else v for v in _declared(subject))


@cache
def _declared(subject: Subject) -> list[Rule | Check[Any]]:
    """What the modules hold under a name, or in a dict. They import each other only whole."""
    modules = (import_module(f"{__package__}.{name}") for name in MODULES[subject])
    return [
        value
        for module in modules
        for named in vars(module).values()
        for value in (named.values() if isinstance(named, dict) else [named])
        if isinstance(value, Rule | Check)
    ]


def own_findings(plan: Plan) -> list[Finding]:
    """From the files under `rules`. A fault of theirs is an error, so that none passes unrun."""
    if not plan.fleet.rule_files:
        return []
    from novapool.fleet.python import failure_in

    findings, taken = [], {known.id for known in rules()}
    for index, (file, names) in enumerate(plan.fleet.rule_files.items()):
        at, own = plan.fleet.locate("rules", index), _checks_in(names.values())
        faults = [] if own else [Found(f"{file} defines no function with `@rule`", at)]
        for check in own:
            if check.rule.id in taken:
                faults.append(Found(f"{file}: another rule is called {check.rule.id} too", at))
                continue
            taken.add(check.rule.id)
            try:
                findings += check(plan)
            except Exception as error:
                problem = failure_in(file, error)
                faults.append(Found(f"{check.rule.id} {problem.message}", problem.location))
        findings += map(OWN_RULES.finding, faults)
    return findings


def _checks_in(values: Iterable[object]) -> list[Check[Plan]]:
    return list(dict.fromkeys(value for value in values if isinstance(value, Check)))


def waive(findings: Iterable[Finding], plan: Plan, today: datetime.date) -> list[Finding]:
    """A waived finding stays visible, as `info`, for exactly the hosts that its waiver names."""
    result = list(findings)
    for waiver in plan.fleet.spec.waivers:
        if not _fault(waiver, plan, today):
            hosts = selected(plan, waiver)
            result = [part for finding in result for part in _split(finding, waiver, hosts)]
    return result


def faulty_waivers(plan: Plan, today: datetime.date) -> Iterator[Finding]:
    for index, waiver in enumerate(plan.fleet.spec.waivers):
        if fault := _fault(waiver, plan, today):
            at = plan.fleet.locate("waivers", index)
            yield WAIVER.finding(Found(f"the waiver of {waiver.rule} {fault}", at, waiver.hosts))


def _fault(waiver: Waiver, plan: Plan, today: datetime.date) -> str | None:
    named = next((known for known in _rules_for(plan) if known.id == waiver.rule), None)
    if named is None:
        ids = [known.id for known in _rules_for(plan) if known.waivable]
        return f"names no rule that can be waived{suggestion(waiver.rule, ids)}"
    if not named.waivable:
        return "has no effect: that rule cannot be waived"
    if waiver.expires < today:
        return f"expired on {waiver.expires}"
    # One value that no host has any more must not end the waiver for the others.
    faults = () if selected(plan, waiver) else selector_faults(plan, waiver)
    return next((f"has no effect: {fault}" for fault in faults), None)


def _rules_for(plan: Plan) -> Iterator[Rule]:
    yield from rules()
    for names in plan.fleet.rule_files.values():
        yield from (check.rule for check in _checks_in(names.values()))


def _split(finding: Finding, waiver: Waiver, named: Collection[str]) -> list[Finding]:
    if finding.rule != waiver.rule or finding.waived:
        return [finding]
    waived = tuple(host for host in finding.hosts if host in named)
    if not waived:
        return [finding]
    rest = tuple(host for host in finding.hosts if host not in named)
    reason = f"{waiver.reason.strip()} (until {waiver.expires})"
    lowered = replace(finding, severity=Severity.INFO, hosts=waived, waived=reason)
    return [replace(finding, hosts=rest), lowered] if rest else [lowered]
