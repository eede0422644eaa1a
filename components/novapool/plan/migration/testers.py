"""Applies an aspect to one source and many destinations.

Most aspects read few facts, so they tell few classes of destinations apart, and are tested once for
each. The two comparisons of CPUs tell nearly all apart, and go through a sieve.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

from novapool.base.data import digits, grouped, union
from novapool.cpu import Fit, GuestCpu, HostCpu, Verdict
from novapool.cpu.flags import mask
from novapool.cpu.sieve import LibvirtSieve, NovaSieve, Sieve
from novapool.plan.migration.aspects import any_cpu, cpu_reason, libvirt_cpu, nova_cpu
from novapool.plan.migration.kinds import HostKind
from novapool.plan.migration.reasons import Aspect, Facts, Reason

KindSet = int
"""One bit for each position. Outside this package it is only compared, or given to `hosts_in`."""


class Lack(NamedTuple):
    """A blocker for lack of CPU flags, before it is put into words. Mixed fleets have many."""

    verdict: Verdict
    kind: str
    fit: Fit
    earlier: GuestCpu | None


Gist = Reason | Lack
"""Equal exactly if their reasons are."""


def worded(gist: Gist) -> Reason:
    return cpu_reason(gist.kind, gist.fit, gist.earlier) if isinstance(gist, Lack) else gist


def lacked(gist: Gist) -> int:
    return gist.fit.lacked if isinstance(gist, Lack) else mask(gist.missing)


def as_set(members: Iterable[int]) -> KindSet:
    return union([1 << position for position in members])


def classes_of(kinds: Sequence[HostKind], facts: Facts) -> list[list[int]]:
    """The positions of the kinds with equal facts."""
    return list(grouped(zip(map(facts, kinds), range(len(kinds)), strict=True)).values())


class Class(NamedTuple):
    """Destinations that an aspect does not tell apart."""

    kind: HostKind
    members: KindSet
    positions: list[int]


class Tester:
    def __init__(self, aspect: Aspect, classes: Sequence[Class]) -> None:
        self._aspect, self._classes = aspect, classes

    def gists(self, source: HostKind, among: KindSet, also: KindSet = -1) -> dict[Gist, KindSet]:
        """Each reason with its destinations, for the classes that have members in both sets."""
        found: dict[Gist, KindSet] = {}
        for kind, members, _ in self._classes:
            if members & among and members & also:
                for reason in self._aspect.test(source, kind):
                    found[reason] = found[reason] | members if reason in found else members
        return found

    def split(self, source: HostKind, among: KindSet) -> tuple[KindSet, KindSet]:
        """The blocked destinations and the doubted ones, of these at least."""
        found = self.gists(source, among).items()
        return (
            union([members for gist, members in found if gist.verdict is Verdict.blocked]),
            union([members for gist, members in found if gist.verdict is Verdict.unknown]),
        )


class _CpuTester(Tester):
    """Sieves the classes that a sieve takes, and tests the rest."""

    def __init__(self, aspect: Aspect, classes: Sequence[Class]) -> None:
        super().__init__(aspect, classes)
        self._is_novas = aspect is nova_cpu
        self._kind = "nova-precheck" if self._is_novas else "cpu"
        cpus: list[tuple[HostCpu, KindSet]] = []
        taken, rest, nova = [], [], classes[0].kind.nova if classes else 0
        for each in classes:
            kind = each.kind
            checks = not kind.skip_cpu_compare_on_dest and kind.virt_type == "kvm"
            if _is_sievable(kind.cpu) and (not self._is_novas or (checks and kind.nova == nova)):
                assert kind.cpu
                cpus.append((kind.cpu, each.members))
                taken.append(each)
            else:
                rest.append(each)
        self._rest, self._cpus = Tester(aspect, rest), cpus
        self._members = [members for _, members in cpus]
        self._all = union(self._members)
        self._class_at = [0] * self._all.bit_length()
        for at, each in enumerate(taken):
            for position in each.positions:
                self._class_at[position] = at
        self._sieve: Sieve = NovaSieve(cpus, nova) if self._is_novas else LibvirtSieve(cpus)

    def gists(self, source: HostKind, among: KindSet, also: KindSet = -1) -> dict[Gist, KindSet]:
        if not self._takes(source):
            return super().gists(source, among, also)
        wanted = set(compress(self._class_at, digits(among & self._all)))
        if also != -1:
            wanted = {at for at in wanted if self._members[at] & also}
        found = self._rest.gists(source, among, also)
        for origin, guest, earlier in self._guests(source):
            if origin is None:
                found |= self._without_facts(source, guest, wanted, found)
                continue
            for fit, members in self._sieve.fits(origin, guest, wanted).items():
                if fit.verdict is Verdict.blocked and fit.lacked:
                    found[Lack(fit.verdict, self._kind, fit, earlier)] = members
                elif fit.verdict is not Verdict.clear:
                    reason = _reason(self._kind, fit, earlier)
                    found[reason] = found.get(reason, 0) | members
        return found

    def split(self, source: HostKind, among: KindSet) -> tuple[KindSet, KindSet]:
        if not self._takes(source):
            return super().split(source, among)
        blocked, doubted = self._rest.split(source, among)
        for origin, guest, _ in self._guests(source):
            refusing, clear = self._sieve.split(origin, guest, among) if origin else (0, 0)
            blocked, doubted = blocked | refusing, doubted | self._all & among & ~clear
        return blocked, doubted

    def _takes(self, source: HostKind) -> bool:
        compared = self._is_novas or source.virt_type == "kvm"
        return bool(self._cpus) and compared and (not source.cpu or _is_sievable(source.cpu))

    def _guests(
        self, source: HostKind
    ) -> Iterator[tuple[HostCpu | None, GuestCpu, GuestCpu | None]]:
        """Each guest after the CPU that it started on, and again if it is of an earlier setting."""
        for index, guest in enumerate(source.guests):
            origin = source.cpu
            if not origin and guest.mode == "custom":
                origin = any_cpu(source.libvirt, self._cpus[0][0])
            yield origin, guest, guest if index else None

    def _without_facts(
        self, source: HostKind, guest: GuestCpu, wanted: set[int], found: dict[Gist, KindSet]
    ) -> dict[Gist, KindSet]:
        """Where the source's CPU is not known, every destination with facts gets one answer."""
        members = union([self._members[at] for at in wanted])
        first = next((each.kind for each in self._classes if each.members & members), None)
        reasons = self._aspect.test(source._replace(guests=(guest,)), first) if first else ()
        return {reason: found.get(reason, 0) | members for reason in reasons}


def tester(aspect: Aspect, destinations: Sequence[HostKind], classes: list[list[int]]) -> Tester:
    found = [Class(destinations[members[0]], as_set(members), members) for members in classes]
    return (_CpuTester if aspect in (libvirt_cpu, nova_cpu) else Tester)(aspect, found)


def _is_sievable(cpu: HostCpu | None) -> bool:
    return cpu is not None and cpu.arch == "x86_64"


_reason = lru_cache(maxsize=4096)(cpu_reason)
