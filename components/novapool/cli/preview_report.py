"""A Pulumi preview in words."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from novapool.cli.blocks import Item, Report, Section
from novapool.cli.output import count
from novapool.cloud.preview import Message, Preview, Step
from novapool.plan.findings import name_some

_GRAVEST_FIRST = ("replace", "delete", "update", "create")


def preview_report(preview: Preview, settled: bool) -> Report:
    """Its last section lists the resources. With `settled`, any change is drift."""
    operations = Counter(step.operation for step in preview.steps)
    changes = ", ".join(f"{number} to {operation}" for operation, number in operations.items())
    if not preview.succeeded:
        summary = "The preview failed."
    elif settled and changes:
        summary = f"What is deployed has drifted; `pulumi up` repairs it: {changes}."
    else:
        summary = f"The preview passed: {changes or 'no resource changes'}."
    errors = [each for each in preview.diagnostics if each.severity == "error"]
    warnings = [each for each in preview.diagnostics if each.severity != "error"]
    return Report(
        "",
        [summary],
        [
            Section("Errors from Pulumi", _messages(errors)),
            Section("Policy violations", _messages(preview.violations)),
            Section("Warnings from Pulumi", _messages(warnings), folded=True),
            Section("Resources", _steps(preview.steps), folded=not settled),
        ],
    )


def _messages(messages: Iterable[Message]) -> list[Item]:
    sources: dict[tuple[str, str], list[str]] = defaultdict(list)
    for each in sorted(messages, key=lambda each: each.severity):
        sources[each.severity, each.text] += [f"`{each.source}`"] if each.source else []
    items = []
    for (severity, text), about in sources.items():
        first, *rest = [line.strip() for line in text.splitlines() if line.strip()] or [""]
        items.append(Item(f"{name_some(dict.fromkeys(about), 3)} {first}", rest, severity))
    return items


def _steps(steps: Iterable[Step]) -> list[Item]:
    alike: dict[tuple[str, str, tuple[str, ...]], list[str]] = defaultdict(list)
    for step in steps:
        alike[step.operation, step.type, step.properties].append(step.name)
    ranks = {operation: rank for rank, operation in enumerate(_GRAVEST_FIRST)}
    return [
        Item(
            f"{count(len(names), kind)}: {name_some(sorted(names), 6)}",
            [name_some((f"`{each}`" for each in properties), 6)] if properties else [],
            operation,
        )
        for (operation, kind, properties), names in sorted(
            alike.items(), key=lambda each: (ranks.get(each[0][0], len(ranks)), each[0])
        )
    ]
