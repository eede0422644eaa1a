"""The hosts' free room, in which guests are moved on paper.

Hosts of one class are judged once, and only when a guest looks at them. Like hosts share a shelf,
which keeps the emptiest first, so that a guest usually takes the first host that it looks at.
"""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from novapool.base.data import grouped
from novapool.base.words import name_some
from novapool.plan import Plan
from novapool.plan.migration import Paths, Reason, kind_of
from novapool.schedule import routes
from novapool.schedule.model import Move, Request
from novapool.schedule.routes import HostClass, Needs
from novapool.snapshot import Profile, profile_of
from novapool.snapshot.occupancy import HostState, Occupancy, ServerState

_BALANCED = ("VCPU", "MEMORY_MB", "DISK_GB")
_Shelf = list[tuple[float, str, "Place"]]


class Reach(IntEnum):
    """How far a guest may be sent."""

    FOR_GOOD = 0
    """To a like host that it need not leave again."""
    ANYWHERE = 1


@dataclass(eq=False, slots=True)
class Bucket:
    """Hosts of one zone, pool and CPU group whose guests can go to the same places."""

    zone: str
    position: int
    paths: int
    """The positions to which its guests' paths are clear."""
    island: Hashable
    classes: set[int] = field(default_factory=set)
    members: list["Place"] = field(default_factory=list)
    settled: _Shelf = field(default_factory=list)
    waiting: _Shelf = field(default_factory=list)
    """The hosts that are yet to be emptied."""


@dataclass(eq=False, slots=True)
class Place:
    name: str
    state: HostState
    kind: int
    """Its class."""
    bucket: Bucket
    size: list[float]
    free: list[float]
    takes_guests: bool
    guests: dict[str, "Guest"] = field(default_factory=dict)
    shelf: _Shelf | None = None
    rank: float = 0


@dataclass(eq=False, slots=True)
class Guest:
    id: str
    state: ServerState
    amounts: tuple[tuple[int, float], ...]
    needs: int
    origin: Place
    at: Place
    bulk: float
    """Its largest share of a resource of its first host."""


class Room:
    def __init__(
        self, plan: Plan, occupancy: Occupancy, request: Request, *, cold: bool = False
    ) -> None:
        """With `cold`, guests are rebuilt on their new hosts, and do not migrate."""
        self.occupancy, self._request, self._cold = occupancy, request, cold
        named = {kind for server in occupancy.servers.values() for kind in server.resources}
        self._resources = [*_BALANCED, *sorted(named.difference(_BALANCED))]
        self.classes: list[HostClass] = []
        self.places = self._places(plan)
        self._buckets = grouped(
            (bucket.zone, bucket) for bucket in {p.bucket: 0 for p in self.places.values()}
        )
        self._needs: list[Needs] = []
        self._members = Counter[tuple[str, str]]()
        self._refused = set(request.refused)
        self._load()
        self._objections: dict[tuple[int, int, int, int], str | None] = {}
        self._orders: dict[Bucket, Sequence[Sequence[tuple[Bucket, _Shelf]]]] = {}
        self._admitting: dict[tuple[int, int, int, Bucket], frozenset[int]] = {}
        self._ways_out: dict[tuple[int, int, int], list[Place]] = {}
        for place in self.places.values():
            self.open(place, settled=place.name not in request.later)

    def _places(self, plan: Plan) -> dict[str, Place]:
        numbers: dict[Hashable, int] = {}
        kinds = {}
        for name, state in sorted(self.occupancy.hosts.items()):
            running, listed = state.running, plan.hosts.get(name)
            if running and running.reading:
                known: Hashable = running, listed and listed.managed
            elif listed:
                known = running, id(kind_of(plan, name)), listed.pool
            elif not (known := running):
                continue
            key = known, state.traits, state.only_for, state.projects
            if key not in numbers:
                numbers[key] = len(self.classes)
                self.classes.append(self._class_of(plan, name, state))
            kinds[name] = numbers[key]
        profiles = dict.fromkeys((found.profile for found in self.classes), 0)
        positions = {profile: at for at, profile in enumerate(profiles)}
        paths = Paths(*[[profile.kind for profile in profiles]] * 2)
        self._position = [positions[found.profile] for found in self.classes]
        self._open = paths.open
        buckets: dict[Hashable, Bucket] = {}
        places, only_to = {}, self._request.allowed.only_to
        for name, number in kinds.items():
            state, found, at = (
                self.occupancy.hosts[name],
                self.classes[number],
                self._position[number],
            )
            zone, cpu, clear = (
                found.profile.kind.zone or "",
                found.profile.kind.cpu,
                paths.clear[at],
            )
            island = zone, clear, cpu and cpu.vendor, found.isolated and found.pool
            bucket = buckets.setdefault(
                (island, found.pool, cpu and cpu.group_name), Bucket(zone, at, clear, island)
            )
            size = [state.capacity.get(resource, 0) for resource in self._resources]
            is_fit = not _unfit(plan, name, state, name in self._request.first)
            takes_guests = is_fit and (not only_to or name in only_to)
            places[name] = Place(name, state, number, bucket, size, size.copy(), takes_guests)
            bucket.classes.add(number)
            bucket.members.append(places[name])
        self._plan = plan
        return places

    def _class_of(self, plan: Plan, name: str, state: HostState) -> HostClass:
        if running := state.running:
            reading = self.occupancy.readings[running.reading] if running.reading else None
            profile, pool = profile_of(plan, name, running, reading), running.pool
        else:
            profile, pool = Profile(kind_of(plan, name)), plan.hosts[name].pool
        isolated = pool in plan.pools and plan.pools[pool].isolated
        return HostClass(profile, pool, isolated, state.traits, state.only_for, state.projects)

    def _load(self) -> None:
        index = {resource: at for at, resource in enumerate(self._resources)}
        by_project = any(found.projects for found in self.classes)
        numbers: dict[Hashable, int] = {}
        for key, state in self.occupancy.servers.items():
            if not (place := self.places.get(state.host or "")):
                continue
            project = state.project if by_project else None
            traits = state.requires, state.forbids, state.uses, project, state.volume_backed
            if (number := numbers.get((state.domain, traits))) is None:
                number = numbers[state.domain, traits] = len(self._needs)
                self._needs.append(Needs(self.occupancy.domains.get(state.domain or ""), *traits))
            amounts = tuple([(index[name], n) for name, n in state.resources.items() if n])
            bulk = max([n / (place.size[at] or n) for at, n in amounts], default=0)
            origin = self.places.get(self._request.origins.get(key, ""), place)
            place.guests[key] = Guest(key, state, amounts, number, origin, place, bulk)
            for at, amount in amounts:
                place.free[at] -= amount
            if state.group:
                self._members[state.group, place.name] += 1

    def close(self, place: Place) -> None:
        """It takes no guest until it is opened again."""
        if place.shelf is not None:
            del place.shelf[bisect_left(place.shelf, (place.rank, place.name))]
            place.shelf = None

    def open(self, place: Place, *, settled: bool) -> None:
        self.close(place)
        if place.takes_guests:
            self._shelve(place, place.bucket.settled if settled else place.bucket.waiting)

    def _shelve(self, place: Place, shelf: _Shelf) -> None:
        shares = [
            free / size for free, size in zip(place.free, place.size[:3], strict=False) if size
        ]
        place.rank, place.shelf = -min(shares, default=0), shelf
        insort(shelf, (place.rank, place.name, place))

    def move(self, guest: Guest, to: Place) -> Move:
        source, group = guest.at, guest.state.group
        for place, sign in ((source, 1), (to, -1)):
            for at, amount in guest.amounts:
                place.free[at] += sign * amount
            if group:
                self._members[group, place.name] -= sign
            if (shelf := place.shelf) is not None:
                self.close(place)
                self._shelve(place, shelf)
        guest.at = to
        to.guests[guest.id] = source.guests.pop(guest.id)
        return Move(guest.id, source.name, to.name)

    def undo(self, moves: Sequence[Move]) -> None:
        for move in reversed(moves):
            self.move(self.places[move.destination].guests[move.server], self.places[move.source])

    def destinations(self, guest: Guest, reach: Reach, *, tight: bool = False) -> Iterator[Place]:
        """The best first. With `tight`, of like hosts that is the fullest."""
        for bucket, shelf in self._order(guest.origin.bucket)[reach]:
            if shelf and (admitting := self._classes_in(bucket, guest)):
                for _, _, place in shelf[::-1] if tight else shelf:
                    fits = place.kind in admitting and not self._lack(guest, place)
                    if fits and (shelf is bucket.settled or self.can_leave(guest, place)):
                        yield place

    def can_leave(self, guest: Guest, place: Place) -> bool:
        """Whether any other host would take it from there, if that had room."""
        key = guest.origin.kind, place.kind, guest.needs
        if key not in self._ways_out:
            found = (
                other
                for bucket, shelf in self._order(guest.origin.bucket)[Reach.ANYWHERE]
                if shelf is bucket.settled
                for other in bucket.members
                if other.takes_guests and self._admits(*key, other.kind)
            )
            self._ways_out[key] = [other for _, other in zip(range(2), found, strict=False)]
        return any(other is not place for other in self._ways_out[key])

    def _order(self, own: Bucket) -> Sequence[Sequence[tuple[Bucket, _Shelf]]]:
        """For each reach, the shelves that a guest looks at.

        Room that a guest takes on a one-way path is lost to the guests that can use no other.
        """
        if own not in self._orders:
            like, other = list[Bucket](), list[Bucket]()
            for bucket in self._buckets[own.zone]:
                (like if bucket.island == own.island else other).append(bucket)
            pool = self.classes[min(own.classes)].pool
            like.sort(key=lambda b: (b is not own, self.classes[min(b.classes)].pool != pool))
            other.sort(key=lambda bucket: -bucket.paths.bit_count())
            clear = [bucket for bucket in other if own.paths >> bucket.position & 1]
            shelves = [
                (bucket, bucket.settled if for_good else bucket.waiting)
                for tier in (like, clear, [bucket for bucket in other if bucket not in clear])
                for for_good in (True, False)
                for bucket in tier
            ]
            self._orders[own] = shelves[: len(like)], shelves
        return self._orders[own]

    def _classes_in(self, bucket: Bucket, guest: Guest) -> frozenset[int]:
        key = guest.origin.kind, guest.at.kind, guest.needs
        if (found := self._admitting.get((*key, bucket))) is None:
            found = frozenset(to for to in bucket.classes if self._admits(*key, to))
            self._admitting[*key, bucket] = found
        return found

    def _admits(self, origin: int, at: int, needs: int, to: int) -> bool:
        # The fleet's paths are known at once, but only for guests that have their pool's CPU.
        is_usual = not (self._cold or self._needs[needs].domain)
        if is_usual and not self._open[self._position[origin]] >> self._position[to] & 1:
            return False
        return self._objection(origin, at, needs, to) is None

    def _objection(self, origin: int, at: int, needs: int, to: int) -> str | None:
        if (key := (origin, at, needs, to)) not in self._objections:
            first, via, last = (self.classes[number] for number in (origin, at, to))
            asked = last.profile, self._needs[needs], self._request.allowed.accepted
            judge = routes.cold_objection if self._cold else routes.live_objection
            self._objections[key] = (
                judge(first.profile, *asked)
                or routes.kept_out(via, last, self._needs[needs])
                or (routes.onward_objection(via.profile, *asked) if at != origin else None)
            )
        return self._objections[key]

    def _lack(self, guest: Guest, place: Place) -> str | None:
        free = place.free
        for at, amount in guest.amounts:
            if free[at] < amount:
                return f"It has too little free {self._resources[at]}."
        if largest := place.state.largest:
            for resource, amount in guest.state.resources.items():
                if amount > largest.get(resource, amount):
                    return f"It gives no server that much {resource}."
        if name := guest.state.group:
            group = self.occupancy.server_groups[name]
            if group.policy == "affinity":
                return "Nova keeps a member of an affinity group on the group's host."
            is_full = self._members[name, place.name] >= group.max_server_per_host
            if group.policy == "anti-affinity" and is_full:
                return "It has another member of the guest's anti-affinity group."
        if self._refused and (guest.id, place.name) in self._refused:
            return "Nova has refused it."
        return None

    def refusal(self, guest: Guest, place: Place, leaving: Collection[str] = ()) -> str | None:
        """Why the guest cannot go there now."""
        if place.name in leaving:
            return "It is being emptied too."
        if place.bucket.zone != guest.at.bucket.zone:
            return "It is in another zone."
        if not place.takes_guests:
            is_begun = place.name in self._request.first
            return _unfit(self._plan, place.name, place.state, is_begun) or "`--to` leaves it out."
        objection = self._objection(guest.origin.kind, guest.at.kind, guest.needs, place.kind)
        return objection or self._lack(guest, place)

    def why_not(self, guest: Guest, leaving: Collection[str] = ()) -> str:
        """For a guest that no host takes: one line for each reason."""
        only_to, zone = self._request.allowed.only_to, guest.at.bucket.zone
        in_zone = (place for bucket in self._buckets[zone] for place in bucket.members)
        others = [self.places[name] for name in only_to if name in self.places] or in_zone
        no_return = "The guest could not leave it again."
        reasons = grouped(
            (self.refusal(guest, place, leaving) or no_return, place.name)
            for place in others
            if place is not guest.at
        )
        commonest = sorted(reasons, key=lambda why: -len(reasons[why]))
        lines = (f"{name_some(sorted(reasons[why]), 1)}: {why}" for why in commonest)
        return "\n".join(lines) or "The zone has no other host."

    def notes(self, move: Move) -> Sequence[Reason]:
        """What the verdict on a move says, although it allows it."""
        guest = self.places[self.occupancy.servers[move.server].host or ""].guests[move.server]
        ends = (self.classes[self.places[name].kind].profile for name in move[1:])
        found = routes.verdict(*ends, self._needs[guest.needs].domain)
        return (*found.unknowns, *found.notes)

    def keeps_disks(self, guest: Guest) -> bool:
        """Whether its disks are on its host, and so are copied or lost."""
        disks = self.classes[guest.at.kind].profile.kind.storage.disks
        return not (guest.state.volume_backed or disks.backend.is_shared)

    def free(self, place: Place) -> Iterable[tuple[str, float]]:
        return zip(self._resources, place.free, strict=True)


def _unfit(plan: Plan, name: str, state: HostState, comes_back: bool) -> str | None:
    """Why a host takes no guest, whatever its CPU. One that `comes_back` will be well."""
    if name in plan.hosts and plan.hosts[name].facts.maintenance:
        return "It is marked `maintenance`."
    if comes_back:
        return None
    if state.fault or not state.up:
        return state.fault or "Its service is down."
    return None if state.enabled else "Its service is disabled."
