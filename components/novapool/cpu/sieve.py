"""`guest_fits` and `nova_precheck` for many destinations at once, all of them x86-64 with KVM.

A set of destinations is an integer. With one such set for each flag, of the destinations that lack
it, a guest takes one operation per flag, however many destinations there are.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache, reduce
from itertools import chain, filterfalse
from typing import NamedTuple, TypeVar

from novapool.base.data import grouped, positions, union
from novapool.cpu.compare import (
    Comparer,
    Comparison,
    Outcome,
    Question,
    Reading,
    Request,
    Terms,
    Verdict,
    with_host,
    with_hypervisor,
)
from novapool.cpu.demands import (
    LIBVIRT,
    Demand,
    Fit,
    Judge,
    for_cpu_info,
    for_host_model,
    for_model,
    precheck,
)
from novapool.cpu.flags import INVTSC
from novapool.cpu.guest import GuestCpu
from novapool.cpu.host import HostCpu
from novapool.cpu.migration import guest_fits, nova_precheck
from novapool.cpu.startup import HYPERVISOR_COMPARE_SINCE

K = TypeVar("K", bound=Hashable)
Demands = Mapping[str | None, Demand]


class Split(NamedTuple):
    """Two sets of destinations. The verdict on the others is unknown."""

    blocked: int
    clear: int


def _either(one: Split, other: Split) -> Split:
    """As `whichever`."""
    return Split(one.blocked & other.blocked, one.clear & other.clear)


def _both(one: Split, other: Split) -> Split:
    """As `worst`."""
    return Split(one.blocked | other.blocked, one.clear & other.clear)


def _sets(pairs: Iterable[tuple[K, int]]) -> dict[K, int]:
    sets: dict[K, int] = {}
    for key, members in pairs:
        if (earlier := sets.setdefault(key, members)) is not members:
            sets[key] = earlier | members
    return sets


class _ByFlag:
    """Sets of destinations, each with some flags, to look up by flag."""

    def __init__(self, pairs: Iterable[tuple[int, int]]) -> None:
        self._sets = _sets(pairs)
        self._flags = union(self._sets)
        self._with_flag = cache(lambda position: self._search(1 << position))

    def with_any(self, flags: int) -> int:
        flags &= self._flags
        return self._search(flags) if flags < 0 else union(map(self._with_flag, positions(flags)))

    def _search(self, flags: int) -> int:
        return union([members for own, members in self._sets.items() if own & flags])


class _Offers:
    """What one reading of each destination says of its flags, whatever the model."""

    def __init__(self, readings: Sequence[tuple[Reading, int]]) -> None:
        self.lacking = _ByFlag((~each.available.possible, members) for each, members in readings)
        self.unsure = _ByFlag(
            (each.available.possible & ~each.available.sure, members) for each, members in readings
        )
        self.unnamed = _ByFlag((~each.known_flags, members) for each, members in readings)


class _Table:
    """One answer of each destination to a question. `split` is `Terms.outcome` on sets."""

    def __init__(self, offers: _Offers, answers: Mapping[Terms | Outcome, int]) -> None:
        def those(test: Callable[[Terms], object]) -> int:
            return union(members for each, members in terms if test(each))

        terms = [(each, members) for each, members in answers.items() if isinstance(each, Terms)]
        fixed = defaultdict[Verdict, int](int)
        for each, members in answers.items():
            at_best = each if isinstance(each, Outcome) else each.overruling or each.doubt
            fixed[at_best.verdict] |= members
        self._at_best = Split(fixed[Verdict.blocked], fixed[Verdict.clear])
        self._offers = offers
        self._on_terms = those(lambda _: True)
        self._naming = those(lambda each: each.naming)
        self._strict = those(lambda each: each.naming and each.naming.blocks)
        self._lacking = _ByFlag((each.lacked, members) for each, members in terms)
        self._unsure = _ByFlag((each.hidden & ~each.lacked, members) for each, members in terms)

    def split(self, request: Request) -> Split:
        offers, kept = self._offers, ~request.disabled
        sure, possible = request.listed or (0, 0)
        strange = offers.unnamed.with_any(request.required | request.disabled | sure)
        blocked = self._at_best.blocked | self._lacking.with_any(kept) | self._strict & strange
        blocked |= self._on_terms & offers.lacking.with_any(request.required & kept)
        blocked |= self._naming & offers.lacking.with_any(sure & kept)
        doubted = self._unsure.with_any(kept) | self._naming & strange
        doubted |= self._on_terms & offers.unsure.with_any(request.required & kept)
        doubted |= self._naming & offers.unsure.with_any(possible & kept)
        doubted |= self._naming & offers.lacking.with_any(possible & ~sure & kept)
        return Split(blocked, self._at_best.clear & ~blocked & ~doubted)


_MOST_REMEMBERED = 1 << 18
_PLACE_BITS = 30
_PLACE = (1 << _PLACE_BITS) - 1


class _Answered:
    """The verdicts so far on demands of one form, by destination and by the flags at issue there.

    Similar sources differ in few flags that a destination minds, so most find their verdict here.
    A key is one integer: the destination's position, and above it the masks of each request.
    """

    def __init__(self, at_issue: Iterable[int], masks: int, width: int) -> None:
        self._width = width
        repeated = sum(1 << _PLACE_BITS + number * width for number in range(masks))
        self._filters = [
            (flags & (1 << width) - 1) * repeated | at for at, flags in enumerate(at_issue)
        ]
        self.fits: list[Fit] = []
        self.numbers: dict[int, int] = {}
        """For each key, the position of its verdict in `fits`."""
        self.by_outcomes: dict[tuple[Outcome, ...], int] = {}

    def keys(self, masks: Sequence[int], among: Iterable[int]) -> list[int]:
        packed = sum(mask << _PLACE_BITS + at * self._width for at, mask in enumerate(masks))
        keep = (packed | _PLACE).__and__
        return list(map(keep, map(self._filters.__getitem__, among)))


class Sieve(ABC):
    """Each destination is a CPU and the set that stands for it, and is named by its position."""

    def __init__(self, destinations: Sequence[tuple[HostCpu, int]], comparer: Comparer) -> None:
        self._cpus = [cpu for cpu, _ in destinations]
        self._members = [members for _, members in destinations]
        self._all = union(self._members)
        self._by_catalogues = self._by(lambda cpu: cpu.catalogues_read)
        places = grouped((cpu.catalogues_read, at) for at, cpu in enumerate(self._cpus))
        self._reading = {catalogues: set(each) for catalogues, each in places.items()}
        self._by_vendor = self._by(lambda cpu: cpu.vendor)
        self._lacking = _ByFlag((~cpu.offered.possible, members) for cpu, members in destinations)
        self._unsure = _ByFlag((~cpu.offered.sure, members) for cpu, members in destinations)
        self._offers: dict[int, _Offers] = {}
        self._comparisons = cache(lambda question: [comparer(cpu, question) for cpu in self._cpus])
        self._tables = cache(self._tables_for)
        self._at_issue = cache(lambda question: [c.at_issue for c in self._comparisons(question)])
        self._answered: dict[Hashable, _Answered] = {}
        self._remembered = 0

    @abstractmethod
    def _demands(self, source: HostCpu, guest: GuestCpu, alike: bool) -> Demands:
        """Empty where no request decides. `alike` is for those with the source's catalogues."""

    @abstractmethod
    def _judge(self, guest: GuestCpu) -> Judge: ...

    @abstractmethod
    def _fit(self, source: HostCpu, destination: HostCpu, guest: GuestCpu) -> Fit: ...

    @abstractmethod
    def _without_demands(self, source: HostCpu, guest: GuestCpu) -> tuple[int, int]:
        """The destinations that are blocked, and those that must be judged one by one."""

    def split(self, source: HostCpu, guest: GuestCpu, among: int) -> Split:
        """The verdicts on these destinations at least."""
        alike = self._by_catalogues.get(source.catalogues_read, 0)
        blocked = clear = 0
        for is_alike, part in ((True, alike & among), (False, self._all & ~alike & among)):
            if not part:
                continue
            if not (demands := self._demands(source, guest, is_alike)):
                return self._one_by_one(source, guest, among)
            split = reduce(_both, map(self._split, demands.values()))
            blocked, clear = blocked | split.blocked & part, clear | split.clear & part
        return Split(blocked, clear)

    def fits(self, source: HostCpu, guest: GuestCpu, among: set[int]) -> dict[Fit, int]:
        """The destinations at these positions by their verdict, with all that its words need."""
        alike, other = (self._demands(source, guest, is_alike) for is_alike in (True, False))
        if not alike:
            return _sets(
                (self._fit(source, self._cpus[at], guest), self._members[at]) for at in among
            )
        same = among if alike == other else among & self._reading.get(source.catalogues_read, set())
        return _sets(chain(self._fits(alike, guest, same), self._fits(other, guest, among - same)))

    def _fits(
        self, demands: Demands, guest: GuestCpu, among: set[int]
    ) -> Iterator[tuple[Fit, int]]:
        if not among:
            return
        judge, requests = self._judge(guest), [r for d in demands.values() for r in d.requests]
        masks = [mask for r in requests for mask in r.listed or (r.required, r.disabled)]
        rest = tuple((model, d.doubt, d.carried, len(d.requests)) for model, d in demands.items())
        # Rounded up, so that sources with slightly different flags share their verdicts.
        width = union(masks).bit_length() | 511
        questions = tuple(request.question for request in requests)
        if self._remembered > _MOST_REMEMBERED:
            self._answered, self._remembered = {}, 0
        if not (
            answered := self._answered.get(form := (questions, width, judge, guest.mode, rest))
        ):
            at_issue = map(union, zip(*map(self._at_issue, questions), strict=True))
            answered = self._answered[form] = _Answered(at_issue, len(masks), width)
            self._remembered += len(self._cpus)
        keys = answered.keys(masks, among)
        if new := list(filterfalse(answered.numbers.__contains__, keys)):
            self._remembered += len(new)
            places = [key & _PLACE for key in new]
            by_model = [self._outcomes(demand, places) for demand in demands.values()]
            for key, outcomes in zip(new, zip(*by_model, strict=True), strict=True):
                if (number := answered.by_outcomes.get(outcomes)) is None:
                    number = answered.by_outcomes[outcomes] = len(answered.fits)
                    answered.fits.append(
                        judge.fit(dict(zip(demands, outcomes, strict=True)), guest)
                    )
                answered.numbers[key] = number
        numbers, members = (
            map(answered.numbers.__getitem__, keys),
            map(self._members.__getitem__, among),
        )
        for number, alike in _sets(zip(numbers, members, strict=True)).items():
            yield answered.fits[number], alike

    def _outcomes(self, demand: Demand, among: Sequence[int]) -> list[Outcome]:
        comparisons = [self._comparisons(request.question) for request in demand.requests]
        destinations = [self._cpus[at] for at in among]
        return demand.outcomes(destinations, [map(each.__getitem__, among) for each in comparisons])

    def _split(self, demand: Demand) -> Split:
        splits = (t.split(r) for r in demand.requests for t in self._tables(r.question))
        blocked, clear = reduce(_either, splits)
        return Split(blocked, clear & ~self._unsure.with_any(demand.carried))

    def _tables_for(self, question: Question) -> list[_Table]:
        """A host has one or two readings, each with one or two answers."""
        comparisons: list[Comparison] = self._comparisons(question)
        tables = []
        for view in range(max(len(each.readings) for each in comparisons)):
            readings = [
                (each.readings[-view], members)
                for each, members in zip(comparisons, self._members, strict=True)
            ]
            if view not in self._offers:
                self._offers[view] = _Offers(readings)
            for answer in range(max(len(each.answers) for each, _ in readings)):
                answers = _sets((each.answers[-answer], members) for each, members in readings)
                tables.append(_Table(self._offers[view], answers))
        return tables

    def _one_by_one(self, source: HostCpu, guest: GuestCpu, among: int) -> Split:
        blocked, rest = self._without_demands(source, guest)
        rest &= among & ~blocked
        found = defaultdict[Verdict, int](int)
        for cpu, members in zip(self._cpus, self._members, strict=True) if rest else ():
            if members & rest:
                found[self._fit(source, cpu, guest).verdict] |= members
        return Split(blocked | found[Verdict.blocked], found[Verdict.clear])

    def _by(self, fact: Callable[[HostCpu], K]) -> dict[K, int]:
        return _sets(zip(map(fact, self._cpus), self._members, strict=True))

    @staticmethod
    def _unlike(sets: Mapping[K | None, int], ours: K | None) -> int:
        """Those of which a fact is known to differ from ours."""
        return union(members for fact, members in sets.items() if ours and fact and fact != ours)


class LibvirtSieve(Sieve):
    """As `guest_fits`."""

    def __init__(self, destinations: Sequence[tuple[HostCpu, int]]) -> None:
        super().__init__(destinations, with_hypervisor)
        self._by_numbers = self._by(lambda cpu: cpu.family_model)
        self._having = _ByFlag((cpu.offered.sure, members) for cpu, members in destinations)

    def _demands(self, source: HostCpu, guest: GuestCpu, alike: bool) -> Demands:
        if guest.required & INVTSC:
            return {}
        if guest.mode == "custom":
            return {
                name: for_model(guest, name, None if alike else source) for name in guest.models
            }
        demand = guest.mode == "host-model" and for_host_model(source, guest, alike=alike)
        return {None: demand} if demand else {}

    def _judge(self, guest: GuestCpu) -> Judge:
        return LIBVIRT

    def _fit(self, source: HostCpu, destination: HostCpu, guest: GuestCpu) -> Fit:
        return guest_fits(source, destination, guest)

    def _without_demands(self, source: HostCpu, guest: GuestCpu) -> tuple[int, int]:
        if guest.required & INVTSC:
            return self._all, 0
        ours, kept = source.offered, ~(guest.disabled | INVTSC)
        blocked = self._unlike(self._by_vendor, source.vendor)
        if guest.mode == "host-model":
            return blocked | self._lacking.with_any((ours.sure | guest.required) & kept), 0
        if guest.mode == "host-passthrough":
            blocked |= self._unlike(self._by_numbers, source.family_model)
            blocked |= self._lacking.with_any(ours.sure & kept)
            return blocked | self._having.with_any(~ours.possible & kept), self._all
        return 0, self._all


class NovaSieve(Sieve):
    """As `nova_precheck`."""

    def __init__(self, destinations: Sequence[tuple[HostCpu, int]], nova: int) -> None:
        self._nova, self._is_old = nova, nova < HYPERVISOR_COMPARE_SINCE
        super().__init__(destinations, with_host if self._is_old else with_hypervisor)

    def _demands(self, source: HostCpu, guest: GuestCpu, alike: bool) -> Demands:
        if guest.mode == "custom":
            return {name: for_model(guest, name) for name in guest.models}
        return {None: demand} if (demand := for_cpu_info(source)) else {}

    def _judge(self, guest: GuestCpu) -> Judge:
        return precheck(guest, old=self._is_old)

    def _fit(self, source: HostCpu, destination: HostCpu, guest: GuestCpu) -> Fit:
        return nova_precheck(source, destination, guest, nova=self._nova)

    def _without_demands(self, source: HostCpu, guest: GuestCpu) -> tuple[int, int]:
        return 0, self._all
