"""Three-valued answers, and how several of them combine."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import reduce
from operator import and_, or_

from novapool.cpu.flags import Bounds, listing, names

DOMCAPABILITIES = "`virsh domcapabilities --virttype kvm`"
CAPABILITIES = "`virsh capabilities`"


class Verdict(StrEnum):
    clear = "clear"
    blocked = "blocked"
    unknown = "unknown"


WORST_FIRST = (Verdict.blocked, Verdict.unknown, Verdict.clear)


@dataclass(frozen=True, slots=True)
class Outcome:
    """The result of one comparison, before it is put into words."""

    verdict: Verdict
    missing: int = 0
    """Flags that are proven to be lacking."""
    hidden: int = 0
    """Flags on which an unknown verdict hangs."""
    cause: str = ""
    """A clause for what flags do not explain."""

    def explain(self, subject: str, remedy: str) -> str:
        """A clause on why `subject`, a host, is blocked or cannot be judged."""
        if self.cause:
            return self.cause
        if self.verdict is Verdict.blocked:
            return f"{subject} lacks {listing(names(self.missing))}"
        return (
            f"the facts do not show whether {subject} has {listing(names(self.hidden))}; {remedy}"
        )


CLEAR = Outcome(Verdict.clear)


def blocked(cause: str, missing: int = 0) -> Outcome:
    return Outcome(Verdict.blocked, missing, cause=cause)


def unknown(cause: str, hidden: int = 0) -> Outcome:
    return Outcome(Verdict.unknown, hidden=hidden, cause=cause)


def flag_test(needed: Bounds, available: Bounds) -> Outcome:
    """Whether one set of flags lies within another."""
    if missing := needed.sure & ~available.possible:
        return Outcome(Verdict.blocked, missing)
    if hidden := needed.possible & ~available.sure:
        return Outcome(Verdict.unknown, hidden=hidden)
    return CLEAR


def whichever(outcomes: Iterable[Outcome], doubt: str = "") -> Outcome:
    """What can be said when one of these is the truth, but it is not known which.

    `doubt` says why, and becomes the cause if their verdicts differ.
    """
    distinct = list(dict.fromkeys(outcomes))
    if len(distinct) == 1:
        return distinct[0]
    lacked = reduce(or_, (each.missing for each in distinct))
    if all(each.verdict is Verdict.blocked for each in distinct):
        by_flags = [each.missing for each in distinct if each.missing] or [0]
        cause = distinct[0].cause if all(each.cause for each in distinct) else ""
        return Outcome(Verdict.blocked, reduce(and_, by_flags) or lacked, cause=cause)
    hidden = reduce(or_, (each.hidden for each in distinct), lacked)
    cause = next((each.cause for each in distinct if each.cause), "")
    if doubt and len({each.verdict for each in distinct}) > 1:
        about = f"about {listing(names(hidden))}" if hidden else f"on whether {cause}"
        cause = doubt.format(about=about)
    elif cause and not any(e.cause == cause and e.verdict is Verdict.unknown for e in distinct):
        cause = f"it may be that {cause}; {DOMCAPABILITIES} on the host would settle it"
    return unknown(cause, hidden)


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    """What can be said when all of these must pass: the first blocked, or else unknown."""
    return min(outcomes, key=lambda each: WORST_FIRST.index(each.verdict), default=CLEAR)
