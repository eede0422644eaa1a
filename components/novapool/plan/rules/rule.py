"""What a rule is: one function from a Plan to findings, with a stable id and its documentation."""

import dataclasses
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from novapool.fleet import Location
from novapool.plan.findings import Finding, Severity
from novapool.plan.model import Plan

T = TypeVar("T")


@dataclass(frozen=True)
class RuleOn(Generic[T]):
    """A rule on a Plan or, in the policy pack, on a stack's objects."""

    id: str
    reason: str
    remedy: str
    waivable: bool
    check: Callable[[T], Iterable[Finding]]

    def __call__(self, subject: T) -> list[Finding]:
        return [
            dataclasses.replace(found, rule=self.id, remedy=found.remedy or self.remedy)
            for found in self.check(subject)
        ]


Rule = RuleOn[Plan]


def rule(
    id: str, *, remedy: str, waivable: bool = True
) -> Callable[[Callable[[T], Iterable[Finding]]], RuleOn[T]]:
    """Makes a function a rule. Its docstring is the rule's reason, in the manual too.

    A rule is not waivable where nothing coherent could be deployed despite it.
    """

    def wrap(check: Callable[[T], Iterable[Finding]]) -> RuleOn[T]:
        reason = " ".join((inspect.getdoc(check) or "").split())
        return RuleOn(id, reason, remedy, waivable, check)

    return wrap


@dataclass(frozen=True)
class _Reporter:
    severity: Severity

    def __call__(
        self,
        message: str,
        at: Location | None,
        hosts: Iterable[str] = (),
        *,
        missing: Iterable[str] = (),
        remedy: str = "",
    ) -> Finding:
        """A finding whose id, and remedy if it has none of its own, the rule fills in."""
        return Finding(
            "", self.severity, message, tuple(sorted(hosts)), tuple(sorted(missing)), remedy, at
        )


error = _Reporter(Severity.ERROR)
warning = _Reporter(Severity.WARNING)
info = _Reporter(Severity.INFO)
