"""What an aspect of a migration is, and what it can say."""

import re
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from novapool.cpu import Verdict
from novapool.plan.migration.kinds import HostKind


class Reason(NamedTuple):
    verdict: Verdict
    """`blocked` for a proven blocker, `unknown` for an open question, `clear` for a note."""
    kind: str
    message: str
    missing: tuple[str, ...] = ()
    """The CPU flags that the destination is proven to lack."""
    command: str | None = None
    """What to run to settle an open question."""


def blocker(kind: str, message: str, missing: tuple[str, ...] = ()) -> Reason:
    return Reason(Verdict.blocked, kind, message, missing)


def doubt(kind: str, message: str) -> Reason:
    """An open question. Its command is the first text in backticks in its message."""
    quoted = re.search(r"`([^`]+)`", message)
    return Reason(Verdict.unknown, kind, message, command=quoted[1] if quoted else None)


def note(kind: str, message: str) -> Reason:
    return Reason(Verdict.clear, kind, message)


Test = Callable[[HostKind, HostKind], Iterable[Reason]]
Facts = Callable[[HostKind], Hashable]


class Aspect(NamedTuple):
    """Kinds with equal facts must get equal reasons, because `Paths` tests only one of them."""

    test: Test
    of_source: Facts
    of_destination: Facts


def aspect(of_source: Facts, of_destination: Facts | None = None) -> Callable[[Test], Aspect]:
    """Makes a test an aspect. Given one function, it reads the same facts of both hosts."""
    return lambda test: Aspect(test, of_source, of_destination or of_source)
