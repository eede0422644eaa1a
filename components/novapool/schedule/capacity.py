"""How full the zones are, and which guests the loss of some hosts would strand."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from novapool.base.data import grouped
from novapool.plan import Plan
from novapool.plan.words import group_title
from novapool.schedule.model import Allowed, Request
from novapool.schedule.packing import hardest_first, place_most
from novapool.schedule.room import Place, Room
from novapool.schedule.scheduler import Scheduler
from novapool.snapshot.occupancy import Occupancy


class Usage(NamedTuple):
    zone: str
    group: str
    hardware: str
    hosts: int
    open: int
    """The hosts that take guests. Only their room counts as free."""
    guests: int
    capacity: Mapping[str, float]
    free: Mapping[str, float]


class Loss(NamedTuple):
    name: str
    hosts: list[str]
    guests: int
    stranded: list[str]
    lose_disk: list[str]
    """Those that find a place, but start there from their images."""
    reason: str
    """Why the first of the stranded finds no place."""


class Capacity:
    def __init__(self, plan: Plan, occupancy: Occupancy, accepted: Collection[str] = ()) -> None:
        self._plan = plan
        self._room = Room(plan, occupancy, Request((), Allowed(accepted)), cold=True)

    def usage(self) -> Iterator[Usage]:
        by_group = grouped((self._group(place), place) for place in self._room.places.values())
        for (zone, group), places in sorted(by_group.items()):
            capacity, free = Counter[str](), Counter[str]()
            for place in places:
                capacity.update(place.state.capacity)
                left = {**place.state.capacity, **dict(self._room.free(place))}
                if place.takes_guests:
                    free.update({kind: max(0, amount) for kind, amount in left.items()})
            guests = sum(len(place.guests) for place in places)
            taking = sum(place.takes_guests for place in places)
            room = {kind: free[kind] for kind in capacity}
            hardware = group_title(self._plan, group) if group in self._plan.groups else group
            yield Usage(
                zone, group, hardware or "-", len(places), taking, guests, dict(capacity), room
            )

    def _group(self, place: Place) -> tuple[str, str]:
        listed, cpu = (
            self._plan.hosts.get(place.name),
            self._room.classes[place.kind].profile.kind.cpu,
        )
        return place.bucket.zone, (listed and listed.group) or (cpu.group_name if cpu else "")

    def losses(self, label: str) -> Iterator[Loss]:
        """One for each value of the label, or for each host under the label `host`."""
        room = self._room
        values = (
            (name if label == "host" else host.facts.labels.get(label), name)
            for name, host in self._plan.hosts.items()
        )
        for value, names in sorted(grouped(pair for pair in values if pair[0] is not None).items()):
            places = [room.places[name] for name in names if name in room.places]
            guests = hardest_first(guest for place in places for guest in place.guests.values())
            local = {guest.id for guest in guests if room.keeps_disks(guest)}
            for place in places:
                room.close(place)
            moves, left = place_most(room, guests)
            reason = room.why_not(left[0], names) if left else ""
            room.undo(moves)
            for place in places:
                room.open(place, settled=True)
            stranded = sorted(guest.id for guest in left)
            lost = sorted(local.difference(stranded))
            yield Loss(value or "", names, len(guests), stranded, lost, reason)


def undrainable(plan: Plan, occupancy: Occupancy, hosts: Collection[str]) -> list[str]:
    """Those of the hosts that `drain --leave-stopped` would refuse now, each taken alone."""
    request = Request(hosts, Allowed(stopped=True))
    scheduler = Scheduler(Room(plan, occupancy, request), request)
    room, found = scheduler.room, scheduler.result.blocked
    for place in (place for place in scheduler.places if place.name not in found):
        room.close(place)
        moves, left = place_most(room, scheduler.leaving([place]))
        room.undo(moves)
        room.open(place, settled=True)
        found.update([place.name] if left else ())
    return sorted(found)
