"""How to take Nova's aggregates from what they hold to what a plan wants, in one `up`.

Each aggregate is updated once per `up`, with its whole membership. Nova lets two racing adds put a
host in two zones, and loses Placement memberships when one host changes in several aggregates at
once. So the aggregates that share a host go one after the other, and one that loses a host goes
before the one that gains it.
"""

import dataclasses
import graphlib
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, get_args

from novapool.plan import AggregatePlan, Plan, names
from novapool.plan.model import AggregateKind
from novapool.snapshot import LiveAggregate

# Zones go first: one guest on a host without a zone locks that host out of every zone.
_KINDS: tuple[AggregateKind, ...] = get_args(AggregateKind)


class Step(NamedTuple):
    aggregate: AggregatePlan
    """With the members that this `up` gives it, as far as they have registered."""
    after: tuple[str, ...]
    retiring: bool
    """The plan lacks it. Pulumi deletes last, so it is emptied now and deleted by the next `up`."""


class Schedule(NamedTuple):
    steps: tuple[Step, ...]
    """Each comes after those that it names."""
    deferred: Mapping[str, str]
    """The zone of each host that joins it only on the next `up`, because moves form a cycle."""
    lingering: frozenset[str] = frozenset()
    """Hosts that join one aggregate of their zone now, and leave another on the next `up`."""


class ZoneChange(NamedTuple):
    member: str
    old: str | None
    new: str | None
    held_by: str | None
    """Someone else's aggregate that keeps the host in its old zone, so Nova refuses the new one."""


def schedule(plan: Plan, live: Sequence[LiveAggregate], staying: Collection[str] = ()) -> Schedule:
    """The hosts in `staying` keep the zone that they have, whatever the plan says."""
    ours = [aggregate for aggregate in live if is_ours(plan, aggregate)]
    held = {aggregate.name: aggregate.members for aggregate in ours}
    wanted = dict(plan.aggregates)
    for old in ours:
        if old.name not in wanted and old.members and (kind := _kind(plan, old)):
            wanted[old.name] = AggregatePlan(old.name, kind, old.zone, old.metadata, ())
    _keep_other_members(plan, wanted, held)
    lingering = _keep_zones(wanted, held)
    for name, aggregate in wanted.items():
        if staying and aggregate.zone:
            kept = held.get(name, frozenset()).intersection(staying)
            moving = set(aggregate.members).difference(staying)
            wanted[name] = _with_members(aggregate, kept | moving)

    order: list[str] = []
    deferred: dict[str, str] = {}
    for kind in _KINDS:
        of_kind = {name: aggregate for name, aggregate in wanted.items() if aggregate.kind == kind}
        in_order, unordered = _losers_first(of_kind, held)
        order += in_order
        for name, members in unordered.items():
            # Only zones exclude each other. Elsewhere a host may be in both for a moment.
            if zone := wanted[name].zone:
                deferred |= dict.fromkeys(members, zone)
                wanted[name] = _with_members(wanted[name], set(wanted[name].members) - members)

    # Unchanged members chain aggregates too: `destroy` follows the order that was saved.
    steps = []
    latest: dict[str, str] = {}
    for name in order:
        touched = held.get(name, frozenset()).union(wanted[name].members)
        after = {latest[member] for member in touched if member in latest}
        latest |= dict.fromkeys(touched, name)
        retiring = name not in plan.aggregates and not wanted[name].members
        steps.append(Step(wanted[name], tuple(sorted(after)), retiring))
    return Schedule(tuple(steps), dict(sorted(deferred.items())), lingering)


def zone_changes(plan: Plan, live: Sequence[LiveAggregate]) -> list[ZoneChange]:
    """The hosts whose availability zone the plan changes, those that leave the fleet included."""
    ours: dict[str, str] = {}
    foreign: dict[str, LiveAggregate] = {}
    for aggregate in live:
        if aggregate.zone and is_ours(plan, aggregate):
            ours |= dict.fromkeys(aggregate.members, aggregate.zone)
        elif aggregate.zone:
            foreign |= dict.fromkeys(aggregate.members, aggregate)
    wanted = {host.service: host.zone for host in plan.hosts.values() if host.zone}
    changes = []
    for member in sorted(ours.keys() | wanted.keys()):
        new = wanted.get(member)
        if other := foreign.get(member):
            if new and new != other.zone:
                changes.append(ZoneChange(member, other.zone, new, other.name))
        elif new != ours.get(member):
            changes.append(ZoneChange(member, ours.get(member), new, None))
    return changes


def is_ours(plan: Plan, aggregate: LiveAggregate) -> bool:
    owner = aggregate.metadata.get(names.FLEET_KEY)
    if owner is None:
        # The fleet file's own aggregates have no mark, nor has one whose creation failed half-way.
        return aggregate.name in plan.aggregates
    return owner == plan.fleet.name and _kind(plan, aggregate) is not None


def _kind(plan: Plan, aggregate: LiveAggregate) -> AggregateKind | None:
    for kind in _KINDS:
        if aggregate.name.startswith(names.aggregate_name(plan.fleet.name, kind, "")):
            return kind
    return None


def _keep_other_members(
    plan: Plan, wanted: dict[str, AggregatePlan], held: Mapping[str, frozenset[str]]
) -> None:
    """The fleet file's own aggregates keep their members that are no hosts of the fleet."""
    known = {host.service for host in plan.hosts.values()}
    for name, aggregate in wanted.items():
        if aggregate.named and (others := held.get(name, frozenset()) - known):
            wanted[name] = _with_members(aggregate, others.union(aggregate.members))


def _keep_zones(
    wanted: dict[str, AggregatePlan], held: Mapping[str, frozenset[str]]
) -> frozenset[str]:
    """A host that moves within its zone stays in the old aggregate until it is in the new one:
    Nova would not let an occupied host be without its zone in between."""
    joining: dict[str | None, set[str]] = defaultdict(set)
    settled: dict[str | None, set[str]] = defaultdict(set)
    for name, aggregate in wanted.items():
        joining[aggregate.zone].update(aggregate.members)
        settled[aggregate.zone].update(held.get(name, frozenset()).intersection(aggregate.members))
    lingering: set[str] = set()
    for name, aggregate in wanted.items():
        leaving = held.get(name, frozenset()).difference(aggregate.members, settled[aggregate.zone])
        if aggregate.zone and (kept := leaving & joining[aggregate.zone]):
            wanted[name] = _with_members(aggregate, kept.union(aggregate.members))
            lingering |= kept
    return frozenset(lingering)


def _with_members(aggregate: AggregatePlan, members: Iterable[str]) -> AggregatePlan:
    return dataclasses.replace(aggregate, members=tuple(sorted(members)))


def _losers_first(
    wanted: Mapping[str, AggregatePlan], held: Mapping[str, Iterable[str]]
) -> tuple[list[str], dict[str, set[str]]]:
    """An order of the aggregates, and per aggregate the additions that no order puts last."""
    gainers = defaultdict(list)
    for name, aggregate in wanted.items():
        for member in set(aggregate.members).difference(held.get(name, ())):
            gainers[member].append(name)
    moves = defaultdict(set)
    for name, aggregate in wanted.items():
        for member in set(held.get(name, ())).difference(aggregate.members):
            for target in gainers.get(member, ()):
                moves[name, target].add(member)
    unordered: dict[str, set[str]] = defaultdict(set)
    while True:
        sorter = graphlib.TopologicalSorter[str](dict.fromkeys(sorted(wanted), ()))
        for loser, target in sorted(moves):
            sorter.add(target, loser)
        try:
            return list(sorter.static_order()), unordered
        except graphlib.CycleError as error:
            cycle = itertools.pairwise(error.args[1])
            smallest = min(cycle, key=lambda move: (len(moves[move]), move))
            unordered[smallest[1]] |= moves.pop(smallest)
