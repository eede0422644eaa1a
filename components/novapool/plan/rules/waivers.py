"""Lowers the findings that the fleet file waives, and reports waivers that do nothing."""

import dataclasses
import datetime
from collections.abc import Iterable, Mapping

from novapool.fleet.schema import Waiver
from novapool.fleet.validation import suggestion
from novapool.plan.findings import Finding, Severity
from novapool.plan.model import Plan
from novapool.plan.rules.rule import Rule

WAIVER_RULE = "waiver"

# The waivable rules of the policy pack and of `impact`, which this package cannot import.
JUDGED_ELSEWHERE = (
    "configmap-credential",
    "cpu-flag-lost",
    "cpu-floor",
    "cpu-host-mode",
    "facts",
    "feature-change",
    "libvirt-update-strategy",
    "lvm-preview",
    "migration-insecure",
    "not-judged",
    "nova-state",
    "unreadable",
    "zone-conflict",
)


def apply_waivers(
    findings: Iterable[Finding], plan: Plan, rules: Mapping[str, Rule], today: datetime.date
) -> list[Finding]:
    """A waived finding stays visible, as `info`, for exactly the hosts that its waiver names."""
    result = list(findings)
    for index, waiver in enumerate(plan.fleet.spec.waivers):
        if waiver.rule not in rules and waiver.rule not in JUDGED_ELSEWHERE:
            fault = "names no rule that can be waived"
            fault += suggestion(waiver.rule, [*rules, *JUDGED_ELSEWHERE])
        elif waiver.rule in rules and not rules[waiver.rule].waivable:
            fault = "has no effect: that rule cannot be waived"
        elif waiver.expires < today:
            fault = f"expired on {waiver.expires}"
        else:
            result = [part for finding in result for part in _split(finding, waiver)]
            continue
        result.append(
            Finding(
                WAIVER_RULE,
                Severity.WARNING,
                f"the waiver of {waiver.rule} {fault}",
                tuple(sorted(waiver.hosts)),
                remedy="Correct, renew or remove the waiver.",
                location=plan.fleet.locate("waivers", index),
            )
        )
    return result


def waive(findings: Iterable[Finding], plan: Plan, today: datetime.date) -> list[Finding]:
    """For findings that `check` does not make; it is `check` that reports faulty waivers."""
    result = list(findings)
    for waiver in plan.fleet.spec.waivers:
        if waiver.expires >= today:
            result = [part for finding in result for part in _split(finding, waiver)]
    return result


def _split(finding: Finding, waiver: Waiver) -> list[Finding]:
    if finding.rule != waiver.rule or finding.waived:
        return [finding]
    named = set(waiver.hosts)
    waived = tuple(host for host in finding.hosts if host in named)
    if not waived:
        return [finding]
    rest = tuple(host for host in finding.hosts if host not in named)
    reason = f"{waiver.reason.strip()} (until {waiver.expires})"
    lowered = dataclasses.replace(finding, severity=Severity.INFO, hosts=waived, waived=reason)
    return [dataclasses.replace(finding, hosts=rest), lowered] if rest else [lowered]
