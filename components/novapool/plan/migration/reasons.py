"""A migration verdict and its reasons."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from novapool.cpu import Verdict


@dataclass(frozen=True, slots=True)
class Reason:
    verdict: Verdict
    """`blocked` for a proven blocker, `unknown` for an open question, `clear` for a note."""
    kind: str
    message: str
    missing: tuple[str, ...] = ()
    """The CPU flags that the destination is proven to lack."""
    command: str | None = None
    """What to run to settle an open question."""

    def to_json(self) -> dict[str, Any]:
        settle = {"command": self.command} if self.verdict is Verdict.unknown else {}
        return {"kind": self.kind, "message": self.message, "missing": list(self.missing), **settle}


def blocker(kind: str, message: str, missing: tuple[str, ...] = ()) -> Reason:
    return Reason(Verdict.blocked, kind, message, missing)


def doubt(kind: str, message: str) -> Reason:
    """An open question. Its command is the first text in backticks in its message."""
    quoted = re.search(r"`([^`]+)`", message)
    return Reason(Verdict.unknown, kind, message, command=quoted[1] if quoted else None)


def note(kind: str, message: str) -> Reason:
    return Reason(Verdict.clear, kind, message)


@dataclass(frozen=True, slots=True)
class Migration:
    """What is known about moving a host's running guests to another host."""

    blockers: tuple[Reason, ...] = ()
    unknowns: tuple[Reason, ...] = ()
    notes: tuple[Reason, ...] = ()
    """Hazards and caveats. They do not change the verdict."""

    @staticmethod
    def of(reasons: Iterable[Reason]) -> "Migration":
        distinct = dict.fromkeys(reasons)
        return Migration(
            tuple(each for each in distinct if each.verdict is Verdict.blocked),
            tuple(each for each in distinct if each.verdict is Verdict.unknown),
            tuple(each for each in distinct if each.verdict is Verdict.clear),
        )

    @property
    def verdict(self) -> Verdict:
        if self.blockers:
            return Verdict.blocked
        return Verdict.unknown if self.unknowns else Verdict.clear

    def to_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict.value,
            "blockers": [each.to_json() for each in self.blockers],
            "unknowns": [each.to_json() for each in self.unknowns],
            "notes": [each.to_json() for each in self.notes],
        }
