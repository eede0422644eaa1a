"""What a rule reports."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from novapool.base.words import count, name_some
from novapool.fleet import Location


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
        return "\n".join(lines)


def errors_in(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity is Severity.ERROR]


def tally(findings: Iterable[Finding]) -> str:
    found = Counter(finding.severity.value for finding in findings)
    return f"{count(found['error'], 'error')}, {count(found['warning'], 'warning')}"
