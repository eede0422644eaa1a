"""Which hosts a rollout takes next."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Task:
    host: str
    zone: str
    revisions: frozenset[str]
    """Of the pods that it is to get. Without any, it is only waited for and put back."""
    guests: int = 0
    unfinished: bool = False
    """An earlier run has taken it out of service, or has left it without a ready pod."""
    broken: bool = False
    """An outdated pod of it is not ready, so there is little to lose."""
    pool: str = ""
    cap: int | None = None
    """Its pool's own limit, which takes the place of its zone's."""


DEFAULT_BUDGET = "10%"


def budgets(limit: str, zones: Iterable[str]) -> dict[str, int]:
    """How many hosts of each zone may be out at once. `zones` holds each host's."""
    if not re.fullmatch(r"[1-9][0-9]{0,4}|([1-9][0-9]?|100)%", limit):
        raise ValueError(f"{limit!r} is neither a count from 1 nor a percentage")
    number = int(limit.removesuffix("%"))
    return {
        zone: max(1, size * number // 100) if limit.endswith("%") else number
        for zone, size in Counter(zones).items()
    }


def _share(task: Task, budget: Mapping[str, int]) -> tuple[tuple[bool, str], int]:
    """The pool or zone that it counts against, and that one's limit."""
    return ((True, task.pool), task.cap) if task.cap else ((False, task.zone), budget[task.zone])


@dataclass
class Waves:
    canary: str | None = None
    proven: set[str] = field(default_factory=set)
    """The revisions that have become ready on a host in this run."""
    survived: set[str] = field(default_factory=set)
    """Those that guests have come through, by migration or in place."""

    def next(
        self,
        tasks: Iterable[Task],
        budget: Mapping[str, int],
        admit: Callable[[Task], bool],
        most: int | None = None,
    ) -> list[Task]:
        """`admit` is asked last, and says whether a host can go now."""
        canary = self.canary
        ordered = sorted(tasks, key=lambda t: (t.host != canary, not t.broken, t.guests, t.host))
        if awaited := [task for task in ordered if not task.revisions]:
            return awaited[:most]
        ordered = [task for task in ordered if task.unfinished] or ordered
        if ordered and ordered[0].host == canary:
            return ordered[:1] if admit(ordered[0]) else []
        for task in ordered:
            if not task.revisions <= self.proven and admit(task):
                return [task]
        wave: list[Task] = []
        taken = Counter[tuple[bool, str]]()
        for task in ordered:
            share, limit = _share(task, budget)
            full = taken[share] >= limit
            if not full and len(wave) != most and self._may_join(task, wave) and admit(task):
                wave.append(task)
                taken[share] += 1
        return wave

    def _may_join(self, task: Task, wave: Iterable[Task]) -> bool:
        """One host alone tries a new pod, and then one host's guests."""
        untried = task.guests and not task.revisions <= self.survived
        return task.revisions <= self.proven and not (untried and any(o.guests for o in wave))

    def admitting(
        self, tasks: Iterable[Task], most: int | None
    ) -> Callable[[str, Sequence[str], Collection[str]], bool]:
        """The same rules for the scheduler, which plans all waves before the first has begun."""
        by_host, seen = {task.host: task for task in tasks}, set[str]()
        then = Waves(self.canary, set(self.proven), set(self.survived))

        def admits(host: str, others: Sequence[str], done: Collection[str]) -> bool:
            for name in set(done) - seen if len(done) > len(seen) else ():
                then.record(by_host[name])
                seen.add(name)
            task, wave = by_host[host], [by_host[name] for name in others]
            if most and len(done) + len(wave) >= most:
                return False
            if self.canary in by_host and self.canary not in seen and not task.unfinished:
                return host == self.canary and not wave
            is_alone = wave and not (
                wave[0].revisions <= then.proven and wave[0].host != self.canary
            )
            return not wave or (not is_alone and then._may_join(task, wave))

        return admits

    def left(self, tasks: Iterable[Task], budget: Mapping[str, int]) -> int:
        """About how many waves these tasks take."""
        listed = list(tasks)
        canaries = {task.revisions for task in listed if not task.revisions <= self.proven}
        shares = Counter(_share(task, budget) for task in listed)
        longest = max((math.ceil(size / limit) for (_, limit), size in shares.items()), default=0)
        return min(len(listed), len(canaries) + longest)

    def record(self, task: Task) -> None:
        self.proven |= task.revisions
        if task.guests:
            self.survived |= task.revisions
