"""What a rule is, and what it reports."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Generic, Literal, TypeVar

from novapool.base.words import count, inert, name_some, printable
from novapool.fleet import Location

T = TypeVar("T")
Level = Literal["error", "warning", "info"]
PolicyLevel = Literal["mandatory", "advisory"]


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"


@dataclass(frozen=True, slots=True)
class Finding:
    """One cause, with all the hosts that it affects."""

    rule: str
    severity: Severity
    message: str
    hosts: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    """CPU flags that are lacked or lost, in libvirt's spelling."""
    remedy: str = ""
    location: Location | None = None
    waived: str | None = None
    """The reason of the waiver that lowered this finding to `info`."""
    cause: str = field(default="", compare=False)
    """The message without its flags, under which a report joins findings that differ in those."""
    destinations: tuple[str, ...] = field(default=(), compare=False)
    """Set if the message describes both ends of a path. It is these that lack `missing`."""

    def to_json(self) -> dict[str, Any]:
        return {
            "rule": self.rule,
            "severity": self.severity.value,
            "message": self.message,
            "hosts": list(self.hosts),
            "missing": list(self.missing),
            "remedy": self.remedy,
            "file": self.location.file if self.location else None,
            "line": self.location.line if self.location else None,
            "waived": self.waived,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Finding":
        at = None if data["file"] is None else Location(data["file"], data["line"])
        facts = data["message"], tuple(data["hosts"]), tuple(data["missing"]), data["remedy"]
        return cls(data["rule"], Severity(data["severity"]), *facts, at, data["waived"])

    def __str__(self) -> str:
        return self.describe()

    def describe(self, most: int | None = 12, severity: bool = True) -> str:
        """For a person, naming up to `most` of the hosts."""
        where = f"{self.location}: " if self.location else ""
        grade = f"{self.severity} " if severity else ""
        lines = [f"{where}{grade}[{self.rule}] {self.message}"]
        if self.hosts:
            lines.append(f"  hosts: {name_some(self.hosts, most or len(self.hosts))}")
        if self.remedy:
            lines.append(f"  remedy: {self.remedy}")
        if self.waived:
            lines.append(f"  waived: {self.waived}")
        return inert(printable("\n".join(lines)))


def errors_in(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity is Severity.ERROR]


def tally(findings: Iterable[Finding]) -> str:
    found = Counter(finding.severity.value for finding in findings)
    return f"{count(found['error'], 'error')}, {count(found['warning'], 'warning')}"


def gravest_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: list(Severity).index(finding.severity))


@dataclass(frozen=True)
class Found:
    """What a rule's function yields. The rule gives it an id, and a level and remedy if need be."""

    message: str
    at: Location | None = None
    hosts: Iterable[str] = ()
    missing: Iterable[str] = ()
    remedy: str = ""
    level: Level | None = None
    cause: str = ""
    destinations: tuple[str, ...] = ()


Function = Callable[[T], Iterable[Found]]


@dataclass(frozen=True)
class Rule:
    """All that is declared about one id."""

    id: str
    level: Level
    """The gravest that its findings can have."""
    reason: str
    remedy: str
    waivable: bool = False
    policy: PolicyLevel | None = None
    """Its default level in the policy pack, if the pack has it."""

    def __call__(
        self, message: str, *hosts: str, remedy: str = "", level: Level | None = None
    ) -> Finding:
        """A finding about something that has just happened."""
        return self.finding(Found(message, None, hosts, remedy=remedy, level=level))

    def finding(self, found: Found) -> Finding:
        hosts, missing = tuple(sorted(found.hosts)), tuple(sorted(found.missing))
        severity, remedy = Severity(found.level or self.level), found.remedy or self.remedy
        facts = found.message, hosts, missing, remedy, found.at
        return Finding(
            self.id, severity, *facts, cause=found.cause, destinations=found.destinations
        )

    def check(self, function: Function[T]) -> "Check[T]":
        """Decorates a function that applies this rule to one kind of subject."""
        return Check(self, function)


@dataclass(frozen=True)
class Check(Generic[T]):
    """A rule, with the function that applies it to a plan, a change, a stack or a snapshot."""

    rule: Rule
    function: Function[T]

    def __call__(self, subject: T, **settings: Any) -> list[Finding]:
        return [self.rule.finding(found) for found in self.function(subject, **settings)]


def rule(
    id: str, level: Level, *, remedy: str, waivable: bool = True, policy: PolicyLevel | None = None
) -> Callable[[Function[T]], Check[T]]:
    """Makes a function a rule. Its docstring is the rule's reason, in the manual too.

    A rule is not waivable where nothing coherent could be deployed despite it.
    """
    if level not in list(Severity):
        raise ValueError(f"a rule's level is error, warning or info, and not {level!r}")

    def declare(function: Function[T]) -> Check[T]:
        reason = " ".join((inspect.getdoc(function) or "").split())
        return Rule(id, level, reason, remedy, waivable, policy).check(function)

    return declare


def firm_rule(id: str, level: Level, *, remedy: str) -> Callable[[Function[T]], Check[T]]:
    """A rule that cannot be waived. All rules on the live cluster and cloud are such."""
    return rule(id, level, remedy=remedy, waivable=False)
