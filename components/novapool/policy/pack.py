"""Serves the policies to Pulumi."""

import dataclasses
import datetime
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pulumi_policy as sdk
from pulumi_policy.proxy import UnknownValueError

from novapool.policy.judge import EARLY, FACTS, POLICIES, SETTINGS, Judge, Policy, is_of_interest
from novapool.readback.objects import UNKNOWN, Resource
from novapool.rules import Finding, Severity
from novapool.rules.catalogue import OWN_RULES, WAIVER
from novapool.rules.journal import noted

NAME = "novapool"
_MOST_HOSTS = 50
_FIELDS = ("metadata", "spec", "data", "stringData", "binaryData", "name", "zone", "hosts", "chart")


def serve(root: Path) -> None:
    """Runs until Pulumi ends the process. Paths in the configuration are relative to `root`."""
    _decode_stack_once()
    sdk.PolicyPack(NAME, policies(Judge(root, datetime.date.today())))


def policies(judge: Judge) -> list[sdk.Policy]:
    run = _Run(judge)
    found: list[sdk.Policy] = [
        (_BothStages if id in EARLY or policy is FACTS else _AtTheEnd)(policy, run)
        for id, policy in POLICIES.items()
    ]

    def add(name: str, about: str, level: str, find: Callable[[], list[Finding]]) -> None:
        def validate(_: object, report: sdk.ReportViolation) -> None:
            _report(find(), report)

        found.append(sdk.StackValidationPolicy(name, about, validate, sdk.EnforcementLevel(level)))

    # Pulumi asks for the policies' names before it gives the settings that lead to the fleet file.
    errors, warnings = partial(judge.own, Severity.ERROR), partial(judge.own, Severity.WARNING)
    add(OWN_RULES.id, "The errors of your own rules.", "mandatory", errors)
    add("own-warnings", "The warnings of your own rules.", "advisory", warnings)
    add(WAIVER.id, "What is waived, and the waivers that do nothing.", "advisory", judge.waivers)
    return found


class _Run:
    """Passes Pulumi's calls on to the judge."""

    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._inputs: dict[str, Resource] = {}

    def validate(
        self, policy: Policy, args: sdk.ResourceValidationArgs | sdk.StackValidationArgs
    ) -> list[Finding]:
        settings = args.get_config()
        if policy is FACTS:
            self._judge.configure(settings)
        if isinstance(args, sdk.StackValidationArgs):
            if args.resources:
                # Outputs hold the server's defaults and other owners' fields, and in a preview
                # many unknowns. Inputs are what the program says.
                self._judge.see_stack(
                    self._inputs.get(resource.urn) or _resource(resource)
                    for resource in args.resources
                    if is_of_interest(resource.resource_type)
                )
            return self._judge.on_stack(policy, settings)
        if not is_of_interest(args.resource_type):
            return []
        if policy is FACTS:
            self._inputs[args.urn] = _resource(args)
            return []
        resource = self._inputs.get(args.urn) or _resource(args)
        return self._judge.on_resource(policy, resource, settings)


class _AtTheEnd(sdk.StackValidationPolicy):
    def __init__(self, policy: Policy, run: _Run) -> None:
        level, settings = sdk.EnforcementLevel(policy.rule.policy), SETTINGS.get(policy.rule.id)
        schema = sdk.PolicyConfigSchema(settings) if settings else None
        sdk.Policy.__init__(self, policy.rule.id, policy.rule.reason, level, schema)
        self._policy, self._run = policy, run

    def validate(self, args: Any, report_violation: sdk.ReportViolation) -> None:
        _report(self._run.validate(self._policy, args), report_violation)


class _BothStages(_AtTheEnd, sdk.ResourceValidationPolicy):
    """A resource policy and a stack policy under one name, and so with one level."""

    def has_validation(self) -> bool:
        return True

    def has_remediation(self) -> bool:
        return False


def _report(findings: Iterable[Finding], report: sdk.ReportViolation) -> None:
    for finding in findings:
        at = finding.location.file if finding.location else ""
        urn = at if at.startswith("urn:") else None
        if urn or not at:
            finding = dataclasses.replace(finding, location=None)
        report(noted(finding.describe(most=_MOST_HOSTS, severity=False), [finding]), urn)


def _resource(given: sdk.ResourceValidationArgs | sdk.PolicyResource) -> Resource:
    props = {key: _plain(given.props, key) for key in _FIELDS if key in set(given.props)}
    return Resource(given.resource_type, given.urn, props)


def _plain(container: Any, key: str | int) -> Any:
    """A copy without the SDK's proxies, whose error on an unknown value would pass the policy."""
    try:
        value = container[key]
    except UnknownValueError:
        return UNKNOWN
    if isinstance(value, Mapping):
        return {name: _plain(value, name) for name in value}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_plain(value, index) for index in range(len(value))]
    return value


def _decode_stack_once() -> None:
    """The SDK decodes every resource anew for each stack policy, which takes seconds each time
    with a thousand Nodes. This shows the resources to the first policy, and none to the rest."""
    servicer = getattr(sdk.policy, "_PolicyAnalyzerServicer", None)
    if servicer is None:
        return
    analyze = servicer.AnalyzeStack
    servicer.AnalyzeStack = lambda self, request, context: analyze(self, _Once(request), context)


class _Once:
    def __init__(self, request: Any) -> None:
        self._request = request
        self.resources: Iterator[Any] = iter(request.resources)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._request, name)
