"""Findings as Pulumi diagnostics."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NoReturn

import pulumi

from novapool.base.words import count
from novapool.rules.journal import noted
from novapool.rules.model import Finding, Severity, errors_in
from novapool.rules.outcomes import API

Outcome = pulumi.Output[list[Finding]]
"""What a component saw once its resources were applied. Empty in a preview."""


def log_findings(findings: Iterable[Finding], resource: pulumi.Resource | None = None) -> None:
    for finding in findings:
        log = pulumi.log.info if finding.severity is Severity.INFO else pulumi.log.warn
        log(noted(finding.describe(most=None, severity=False), [finding]), resource)


def stop(errors: Sequence[object]) -> NoReturn:
    """End the program with all these errors and no traceback."""
    texts = [e.describe(most=None) if isinstance(e, Finding) else str(e) for e in errors]
    heading = f"novapool found {count(len(texts), 'error')}:"
    findings = [error for error in errors if isinstance(error, Finding)]
    raise pulumi.RunError(noted("\n".join([heading, *texts]), findings))


def log_or_stop(findings: Sequence[Finding]) -> None:
    """Logs the findings, but ends the program with those that are errors."""
    log_findings(finding for finding in findings if finding.severity is not Severity.ERROR)
    if errors := errors_in(findings):
        stop(errors)


def conclude(*outcomes: Outcome) -> pulumi.Output[None]:
    """Once all outcomes are known, log their warnings and fail the update on their errors."""
    return pulumi.Output.all(*outcomes).apply(lambda results: log_or_stop([*chain(*results)]))


def unreachable(error: Exception) -> list[Finding]:
    return [API(str(error))]
