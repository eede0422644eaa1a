"""In which order hosts are emptied, and where each guest goes.

The guests of a first wave must go to hosts that are yet to be emptied, and so move twice. Later
waves fill the hosts that are done. Each island of like hosts needs its own first host, so all
islands begin early and keep pace with each other.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from novapool.base.data import grouped
from novapool.plan import Plan
from novapool.schedule.model import GUEST_UNLISTED, Move, Request, Schedule, Stuck, Wave
from novapool.schedule.packing import hardest_first, place_all, place_most
from novapool.schedule.room import Guest, Place, Reach, Room
from novapool.schedule.waves import budgets
from novapool.snapshot.occupancy import Occupancy

_MIGRATES, _EVACUATES = ("ACTIVE", "PAUSED"), ("ACTIVE", "SHUTOFF", "ERROR")
# After so many hosts of an island have found no room for good, its others are not tried.
_MOST_FAILURES = 3
_SPURT = 1.25


Planner = Callable[[Plan, Occupancy, Request], Schedule]


def in_waves(plan: Plan, occupancy: Occupancy, request: Request) -> Schedule:
    """For hosts that take guests again after their turn."""
    return _Waves(Scheduler(Room(plan, occupancy, request), request)).build()


def together(plan: Plan, occupancy: Occupancy, request: Request) -> Schedule:
    """For hosts that leave at once. Nothing moves unless all of them can be emptied."""
    scheduler = Scheduler(Room(plan, occupancy, request), request)
    moves = scheduler.empty(scheduler.places)
    if scheduler.places and not scheduler.result.blocked:
        scheduler.result.waves.append(Wave([place.name for place in scheduler.places], moves))
    return scheduler.result


def evacuation(plan: Plan, occupancy: Occupancy, request: Request) -> Schedule:
    """For dead hosts. Whatever can be rebuilt elsewhere is, although others are stuck."""
    scheduler = Scheduler(Room(plan, occupancy, request, cold=True), request, cold=True)
    moves = scheduler.empty(scheduler.places)
    scheduler.result.waves.append(Wave([place.name for place in scheduler.places], moves))
    return scheduler.result


def outdated(plan: Plan, occupancy: Occupancy, request: Request, wave: Wave) -> str | None:
    """Why a wave that was planned earlier no longer holds."""
    room = Room(plan, occupancy, request)
    scheduler = Scheduler(room, request, only=wave.hosts)
    if gone := sorted(set(wave.hosts).difference(place.name for place in scheduler.places)):
        return f"{gone[0]} is no longer to be emptied"
    for stuck in scheduler.result.stuck:
        return f"{occupancy.called(stuck.server)} cannot move. {stuck.reason}"
    leaving = {guest.id: guest for guest in scheduler.leaving(scheduler.places)}
    for server, source, destination in wave.moves:
        guest = leaving.pop(server, None)
        if not guest or guest.at.name != source:
            return f"the server {server} has left {source}, has stopped or is busy"
        place = room.places.get(destination)
        if not place or (why := room.refusal(guest, place)):
            why = why if place else "It has left the fleet."
            return f"{occupancy.called(server)} can no longer go to {destination}. {why}"
        room.move(guest, place)
    return next(
        (f"{g.at.name} has gained {occupancy.called(g.id)}" for g in leaving.values()), None
    )


class Scheduler:
    """Sorts the hosts' guests into those that move, those that stay and those that are stuck."""

    def __init__(
        self, room: Room, request: Request, only: Collection[str] = (), *, cold: bool = False
    ) -> None:
        self.room, self.request, self.result = room, request, Schedule()
        names = sorted(name for name in request.hosts if not only or name in only)
        self.places = [room.places[name] for name in names if name in room.places]
        self._fixed: set[str] = set()
        for place in self.places:
            if not place.state.is_listed:
                self.result.unlisted.append(place.name)
            if place.state.strays and not cold and GUEST_UNLISTED not in request.allowed.accepted:
                self.result.astray.append(place.name)
            for guest in place.guests.values():
                self._sort(guest, self._cold_hindrance(guest) if cold else self._hindrance(guest))
        chosen = {place.name for place in self.places}
        for key, server in () if cold else room.occupancy.servers.items():
            if server.resized_from in chosen and server.resized_from != server.host:
                reason = "Its resize is not confirmed, so its old disks are still here."
                self._record(Stuck(key, server.resized_from or "", "stopped", reason))

    def _hindrance(self, guest: Guest) -> Stuck | None:
        server, host, about = guest.state, guest.at.state, (guest.id, guest.at.name)
        if not host.up and server.is_running:
            return Stuck(*about, "down", "Its host is down, so it cannot live-migrate.")
        if server.task:
            self.result.busy.append(guest.id)
            self._fixed.add(guest.id)
        elif not server.is_running:
            return Stuck(*about, "stopped", f"It is {server.status}, and keeps its disks here.")
        elif server.status not in _MIGRATES:
            reason = f"Nova live-migrates no server that is {server.status}."
            return Stuck(*about, "immovable", reason)
        elif host.unread:
            return Stuck(*about, "unread", f"The CPU that it carries is not known: {host.unread}.")
        return None

    def _cold_hindrance(self, guest: Guest) -> Stuck | None:
        about, status = (guest.id, guest.at.name), guest.state.status
        if status not in _EVACUATES:
            return Stuck(*about, "immovable", f"Nova evacuates no server that is {status}.")
        if self.room.keeps_disks(guest) and guest.id not in self.request.allowed.rebuilt:
            return Stuck(*about, "disk", "It would lose its local disk, and start from its image.")
        return None

    def _sort(self, guest: Guest, stuck: Stuck | None) -> None:
        if not stuck and guest.id in self.request.allowed.staying:
            stuck = Stuck(guest.id, guest.at.name, "no-destination", "`--leave` names it.")
        if stuck:
            self._fixed.add(guest.id)
            self._record(stuck)

    def _record(self, stuck: Stuck) -> None:
        allowed = self.request.allowed
        stays = stuck.server in allowed.staying or (
            allowed.stopped and stuck.hindrance == "stopped"
        )
        (self.result.staying if stays else self.result.stuck).append(stuck)

    def leaving(self, places: Iterable[Place]) -> list[Guest]:
        guests = (guest for place in places for guest in place.guests.values())
        return hardest_first(guest for guest in guests if guest.id not in self._fixed)

    def empty(self, places: Sequence[Place]) -> list[Move]:
        """Closes them, and moves the guests that find a place. The others are stuck."""
        for place in places:
            self.room.close(place)
        moves, left = place_most(self.room, self.leaving(places))
        self.give_up(left, {place.name for place in places})
        return moves

    def give_up(self, guests: Iterable[Guest], leaving: Collection[str] = ()) -> None:
        said: dict[Hashable, str] = {}
        for guest in guests:
            alike = guest.at, guest.origin, guest.needs, guest.amounts, guest.state.group
            if alike not in said or self.request.refused:
                said[alike] = self.room.why_not(guest, leaving)
            self._record(Stuck(guest.id, guest.at.name, "no-destination", said[alike]))


@dataclass
class _Zone:
    budget: int
    waiting: list[Place]
    sizes: Counter[Hashable] = field(init=False)
    waves_left: int = field(init=False)
    """One more than the budget needs, since a small first wave saves many second moves."""
    share: float = 0.5
    """Of the budget, what a wave takes even if its guests must then move twice."""

    def __post_init__(self) -> None:
        self.sizes = Counter(place.bucket.island for place in self.waiting)
        self.waves_left = math.ceil(len(self.waiting) / self.budget) + 1

    def in_order(self) -> list[Place]:
        """Within an island, the hosts with the fewest guests come first."""
        ranked: list[tuple[bool, float, int, Place]] = []
        by_guests = sorted(self.waiting, key=lambda place: (len(place.guests), place.name))
        for island, places in grouped((p.bucket.island, p) for p in by_guests).items():
            size = self.sizes[island]
            for number, place in enumerate(places, size - len(places)):
                ranked.append((bool(place.guests), number / size, len(ranked), place))
        return [place for *_, place in sorted(ranked)]

    def quotas(self) -> Counter[Hashable]:
        """How many hosts of each island this wave needs: one, or more for an island that lags."""
        found, total = Counter[Hashable](), self.sizes.total()
        for island, left in Counter(place.bucket.island for place in self.waiting).items():
            # With room to spare, an island can go somewhat faster than its share of the budget.
            fastest = math.ceil(_SPURT * self.budget * self.sizes[island] / total)
            found[island] = max(1, left - fastest * max(0, self.waves_left - 2))
        return found

    @property
    def least(self) -> int:
        needed = len(self.waiting) - self.budget * (self.waves_left - 1)
        return min(self.budget, max(needed, math.ceil(self.budget * self.share)))


class _Waves:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, self._room = scheduler, scheduler.room
        self._request, self._result = scheduler.request, scheduler.result
        self._done: set[str] = set()
        self._hosts: list[str] = []
        self._moves: list[Move] = []
        self._taking: set[str] = set()

    def build(self) -> Schedule:
        room, scheduler, result = self._room, self._scheduler, self._result
        guests = scheduler.leaving(scheduler.places)
        groups = room.occupancy.server_groups
        tied = {name for name, group in groups.items() if group.policy == "affinity"}
        scheduler.give_up(g for g in guests if g.state.group in tied or not room.can_leave(g, g.at))
        blocked = result.blocked
        waiting = [place for place in scheduler.places if place.name not in blocked]
        for place in waiting:
            room.open(place, settled=False)
        first = set(self._request.first)
        for place in (place for place in scheduler.places if place.name in first):
            room.close(place)
        self._finish([place for place in waiting if place.name in first])
        limits = budgets(self._request.per_zone, (p.bucket.zone for p in room.places.values()))
        by_zone = grouped((p.bucket.zone, p) for p in waiting if p.name not in first)
        zones = [_Zone(limits[name], places) for name, places in sorted(by_zone.items())]
        while any(zone.waiting for zone in zones):
            for zone in zones:
                self._fill(zone)
            if not self._end_wave():
                break
        for place in (place for zone in zones for place in zone.waiting):
            room.undo(scheduler.empty([place]))
            room.open(place, settled=False)
        return result

    def _finish(self, begun: Sequence[Place]) -> None:
        """They are out of service already, so no budget holds them back."""
        while begun:
            wave: list[Place] = []
            for place in begun:
                wave += [place] * self._may_join(place, [other.name for other in wave])
            moves, blocked = self._scheduler.empty(wave), self._result.blocked
            self._room.undo([move for move in moves if move.source in blocked])
            self._hosts = [place.name for place in wave if place.name not in blocked]
            self._moves = [move for move in moves if move.source not in blocked]
            self._end_wave()
            begun = [place for place in begun if place not in wave] if wave else []

    def _end_wave(self) -> bool:
        if not self._hosts:
            return False
        moves = sorted(self._moves, key=lambda move: move.source)
        self._result.waves.append(Wave(sorted(self._hosts), moves))
        self._done.update(self._hosts)
        for name in self._hosts:
            self._room.open(self._room.places[name], settled=True)
        self._hosts, self._moves, self._taking = [], [], set()
        return True

    def _fill(self, zone: _Zone) -> None:
        ordered, before = zone.in_order(), len(self._hosts)
        failures, quotas = Counter[Hashable](), zone.quotas()

        def taken() -> int:
            return len(self._hosts) - before

        def lagging() -> Iterator[Place]:
            for place in ordered:
                if quotas[place.bucket.island] > 0 and place.name not in self._hosts:
                    quotas[place.bucket.island] -= 1
                    yield place

        def take_for_good(places: Iterable[Place]) -> None:
            for place in places:
                island = place.bucket.island
                if taken() == zone.budget:
                    return
                if failures[island] < _MOST_FAILURES and self._may_join(place):
                    if self._take(place, Reach.FOR_GOOD):
                        quotas[island] -= 1
                    else:
                        failures[island] += 1

        # Those whose turn it is come first, and then what each island needs to keep pace.
        take_for_good(ordered[: zone.budget])
        self._take_some(lagging(), zone.budget - taken())
        take_for_good(ordered[zone.budget :])
        self._take_some(iter(ordered), zone.least - taken())
        for place in ordered:
            if taken() >= zone.least or (taken() and failures[None] > zone.budget):
                break
            if self._may_join(place) and not self._take(place, Reach.ANYWHERE, hard=True):
                failures[None] += 1
        if taken():
            gone = set(self._hosts[before:])
            zone.waiting = [place for place in zone.waiting if place.name not in gone]
            zone.waves_left, zone.share = zone.waves_left - 1, 0.75

    def _may_join(self, place: Place, others: Sequence[str] = ()) -> bool:
        admits = self._request.admits
        if place.name in self._taking or (place.shelf is None and place.name in self._hosts):
            return False
        return not admits or admits(place.name, [*self._hosts, *others], self._done)

    def _take_some(self, candidates: Iterator[Place], number: int) -> None:
        """They are closed together, so that none is filled with another's guests."""
        chosen: dict[str, Place] = {}
        while len(chosen) < number and (place := next(candidates, None)):
            if self._may_join(place, list(chosen)):
                chosen[place.name] = place
                self._room.close(place)
        for place in chosen.values():
            self._take(place, Reach.ANYWHERE)

    def _take(self, place: Place, reach: Reach, *, hard: bool = False) -> bool:
        room, guests = self._room, self._scheduler.leaving([place])
        room.close(place)
        if hard:
            found, left = place_most(room, guests)
            room.undo(found if left else ())
            moves = None if left else found
        else:
            moves = place_all(room, guests, reach)
        if moves is None:
            room.open(place, settled=False)
            return False
        self._hosts.append(place.name)
        self._moves += moves
        self._taking.update(move.destination for move in moves)
        return True
