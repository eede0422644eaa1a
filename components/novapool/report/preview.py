"""A Pulumi preview in words."""

import dataclasses
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from novapool.base.words import name_some
from novapool.cloud.preview import Message, Preview, Step
from novapool.plan import Finding
from novapool.report.blocks import Item, Report, Section

_GRAVEST_FIRST = ("replace", "delete", "update", "create")
_REST = "`pulumi preview` shows them all"
# The first line of `Finding.describe`.
_FINDING = re.compile(r"(?:(?P<at>\S.*?): )?(?:error )?\[(?P<rule>[a-z-]+)\] (?P<message>.*)")
_PREAMBLE = re.compile(r"novapool found \d+ errors?:$")


@dataclass(frozen=True)
class _Entry:
    severity: str
    source: str
    text: str
    details: list[str]
    rule: str = ""

    @property
    def keys(self) -> set[tuple[str, str, str]]:
        """The pack may word a finding differently, so its hosts identify it too."""
        hosts = (each.removeprefix("hosts: ") for each in self.details if each[:7] == "hosts: ")
        likeness = (self.text, *hosts) if self.rule else ()
        return {(self.severity, self.rule, each) for each in likeness}


def preview_report(preview: Preview, settled: bool, shown: Sequence[Finding] = ()) -> Report:
    """With `settled`, any change is drift. It leaves out the findings that are `shown` already."""
    said, broken = _entries(preview.diagnostics), _entries(preview.violations)
    errors, violations = ([e for e in each if e.severity == "error"] for each in (said, broken))
    seen = {
        (each.severity.value, each.rule, likeness)
        for each in shown
        for likeness in (each.message, name_some(each.hosts))
    }
    seen |= {("warning", rule, like) for each in violations for _, rule, like in each.keys}
    warnings = _unseen([e for e in said if e.severity != "error"], seen)
    seen |= {key for each in warnings for key in each.keys}
    warnings += _unseen([e for e in broken if e.severity != "error"], seen)
    return Report(
        "",
        [_summary(preview, settled, errors, violations)],
        [
            Section("Errors from Pulumi", _items(_unseen(errors, seen)), rest=_REST),
            Section("Policy violations", _items(violations), rest=_REST),
            Section("Other warnings, new or not", _items(warnings), folded=True, rest=_REST),
            Section("Resources", _steps(preview.steps), folded=not settled, rest=_REST),
        ],
    )


def _summary(
    preview: Preview, settled: bool, errors: list[_Entry], violations: list[_Entry]
) -> str:
    operations = Counter(step.operation for step in preview.steps)
    changes = ", ".join(f"{number} to {operation}" for operation, number in operations.items())
    if not preview.succeeded:
        sentences = ["The preview failed."]
        for lead, entries in (("Errors:", errors), ("Policies broken:", violations)):
            if rules := sorted({f"`{each.rule}`" for each in entries if each.rule}):
                sentences.append(f"{lead} {name_some(rules)}.")
        return " ".join(sentences)
    if settled and changes:
        return f"What is deployed has drifted; `pulumi up` repairs it: {changes}."
    return f"The preview passed: {changes or 'no resource changes'}."


def _unseen(entries: list[_Entry], seen: set[tuple[str, str, str]]) -> list[_Entry]:
    return [each for each in entries if seen.isdisjoint(each.keys)]


def _entries(messages: Iterable[Message]) -> list[_Entry]:
    return [entry for each in messages for entry in _split(each)]


def _split(message: Message) -> Iterator[_Entry]:
    """One entry for each finding in the text, and one for any other text before them."""
    entry = None
    for line in filter(str.strip, message.text.splitlines()):
        if found := _FINDING.fullmatch(line):
            if entry:
                yield entry
            details = [f"at: {found['at']}"] if found["at"] else []
            entry = _Entry(message.severity, "", found["message"], details, found["rule"])
        elif entry:
            line = line.strip()
            if line.startswith("hosts: "):
                entry.details.insert(0, f"hosts: {_some_hosts(line.removeprefix('hosts: '))}")
            else:
                entry.details.append(line)
            if line.startswith("waived: "):
                entry = dataclasses.replace(entry, severity="info")
        elif not _PREAMBLE.search(line):
            entry = _Entry(message.severity, message.source, line.strip(), [])
    if entry:
        yield entry


def _some_hosts(listed: str) -> str:
    """A long list of hosts, as short as `name_some` would have made it."""
    names, _, more = listed.removesuffix(" more").partition(" and ")
    return name_some([*names.split(", "), *[""] * int(more if more.isdecimal() else 0)])


def _items(entries: Iterable[_Entry]) -> list[Item]:
    sources: dict[tuple[str, str, tuple[str, ...]], list[str]] = defaultdict(list)
    for each in entries:
        about = each.rule or each.source
        sources[each.severity, each.text, tuple(each.details)] += [f"`{about}`"] if about else []
    return [
        Item(f"{name_some(dict.fromkeys(about), 3)} {text}", details, severity)
        for (severity, text, details), about in sources.items()
    ]


def _steps(steps: Iterable[Step]) -> list[Item]:
    alike: dict[tuple[str, str, tuple[str, ...]], list[str]] = defaultdict(list)
    for step in steps:
        alike[step.operation, step.type, step.properties].append(step.name)
    ranks = {operation: rank for rank, operation in enumerate(_GRAVEST_FIRST)}
    return [
        Item(
            f"{len(names)} {kind}: {name_some(sorted(names), 6)}",
            [name_some((f"`{each}`" for each in properties), 6)] if properties else [],
            operation,
        )
        for (operation, kind, properties), names in sorted(
            alike.items(), key=lambda each: (ranks.get(each[0][0], len(ranks)), each[0])
        )
    ]
