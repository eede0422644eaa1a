"""A Pulumi preview in words."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from novapool.base.data import grouped
from novapool.base.words import code, name_some
from novapool.cloud.project import Message, Preview, ResourceStep
from novapool.report.blocks import Item, Report, Section
from novapool.report.findings import entry
from novapool.report.impact import finding_item
from novapool.rules import Finding, Severity

_GRAVEST_FIRST = ("replace", "delete", "update", "create")
_REST = "`pulumi preview` shows them all"


def preview_report(preview: Preview, settled: bool, shown: Sequence[Finding] = ()) -> Report:
    """With `settled`, any change is drift. It leaves out the findings that are `shown` already."""
    errors = _findings(preview.diagnostics, "error")
    violations = _findings(preview.violations, "error")
    seen = [*shown, *(replace(found, severity=Severity.WARNING) for found in violations)]
    warnings = _unseen(_findings(preview.diagnostics, "warning"), seen)
    warnings += _unseen(_findings(preview.violations, "warning"), [*seen, *warnings])
    others = _texts([*preview.diagnostics, *preview.violations], "warning")
    sections = [
        _section("Errors from Pulumi", _unseen(errors, seen), _texts(preview.diagnostics, "error")),
        _section("Policy violations", violations, _texts(preview.violations, "error")),
        _section("Other warnings, new or not", warnings, others, folded=True),
        Section("Resources", _steps(preview.steps), folded=not settled, rest=_REST),
    ]
    return Report("", [_summary(preview, settled)], sections)


def failure_report(summary: str, problems: Iterable[object]) -> Report:
    items = [Item(str(problem), tag="error") for problem in problems]
    return Report("", [summary], [Section("Errors", items)])


def _section(
    title: str, findings: list[Finding], texts: list[Item], folded: bool = False
) -> Section:
    items = (finding_item(entry(None, finding)) for finding in findings)
    return Section(title, [*items, *texts], folded=folded, rest=_REST)


def _summary(preview: Preview, settled: bool) -> str:
    operations = Counter(step.operation for step in preview.steps)
    changes = ", ".join(f"{number} to {operation}" for operation, number in operations.items())
    if not preview.succeeded:
        errors = {found.rule for found in _findings(preview.diagnostics, "error")}
        broken = {found.rule for found in _findings(preview.violations, "error")}
        # Another pack's violation has no findings, nor has one in which Pulumi hid a secret.
        broken |= {m.source for m in preview.violations if m.severity == "error" and not m.findings}
        return "The preview failed." + "".join(
            f" {lead}: {name_some(map(code, sorted(rules)))}."
            for lead, rules in (("Errors", errors), ("Policies broken", broken))
            if rules
        )
    if settled and preview.has_drift:
        return f"What is deployed has drifted; `pulumi up` repairs it: {changes or 'on the hosts'}."
    return f"The preview passed: {changes or 'no resource changes'}."


def _findings(messages: Iterable[Message], severity: str) -> list[Finding]:
    """At the level that Pulumi gave them, since a stack configures its policies' levels."""
    said = (found for m in messages if m.severity == severity for found in m.findings)
    level = Severity(severity)
    return [f if f.waived else replace(f, severity=level) for f in dict.fromkeys(said)]


def _unseen(findings: list[Finding], seen: Iterable[Finding]) -> list[Finding]:
    """The pack may word a finding differently, so its hosts identify it too."""

    def marks(found: Finding) -> set[object]:
        return {(found.severity, found.rule, like) for like in (found.message, found.hosts) if like}

    known = set[object]().union(*map(marks, seen))
    return [found for found in findings if known.isdisjoint(marks(found))]


def _texts(messages: Iterable[Message], severity: str) -> list[Item]:
    """What the engine, the providers and other policy packs said, each text once."""
    sources = defaultdict[str, list[str]](list)
    for message in messages:
        if message.severity == severity and not message.findings:
            sources[message.text] += [code(message.source)] if message.source else []
    items = []
    for text, about in sources.items():
        first, *rest = [line.strip() for line in text.splitlines() if line.strip()] or [""]
        items.append(Item(f"{name_some(dict.fromkeys(about), 3)} {first}", tuple(rest), severity))
    return items


def _steps(steps: Iterable[ResourceStep]) -> list[Item]:
    alike = grouped(((step.operation, step.type, step.properties), step.name) for step in steps)
    ranks, items = {operation: rank for rank, operation in enumerate(_GRAVEST_FIRST)}, []
    for key in sorted(alike, key=lambda key: (ranks.get(key[0], len(ranks)), key)):
        (operation, kind, properties), names = key, alike[key]
        details = [name_some(map(code, properties), 6)] if properties else []
        text = f"{len(names)} {kind}: {name_some(sorted(names), 6)}"
        items.append(Item(text, details, operation))
    return items
