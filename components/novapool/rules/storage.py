"""The rule on hosts between which Nova moves guests, although they keep disks in other places."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from novapool.base.data import grouped
from novapool.base.words import name_some
from novapool.fleet import Location
from novapool.fleet.backends import Disks
from novapool.plan.model import HostPlan, Plan
from novapool.rules.model import Found, rule

_WAYS = (
    "Give the hosts the same `images`; or zones of their own, with `default_schedule_zone` set on "
    "the control plane; or accept it"
)
_MOST_LISTED = 20


class Place(NamedTuple):
    """All that the rule reads of a host."""

    storage: str
    zone: str | None
    cell: str | None
    refuses: bool
    """novapool's pod runs there, and compares the storage before a resize or a cold migration."""
    isolated: bool
    at: Location


Places = Mapping[Place, Sequence[str]]
"""Hosts by their place."""


@rule("storage-identity", "warning", remedy=f"{_WAYS} in a waiver.", policy="mandatory")
def storage_identity(plan: Plan) -> Iterator[Found]:
    """The scheduler offers a guest any host of its zone, whatever the CPUs are and wherever the
    host keeps disks. Between two kinds of storage a resize or a cold migration fails, and an
    evacuation replaces a disk on Ceph with a fresh copy of the image."""
    return mixed_storage(places_of(plan, plan.hosts.values()))


def places_of(plan: Plan, hosts: Iterable[HostPlan]) -> dict[Place, list[str]]:
    alike = grouped(((h.pool, h.zone, h.managed), h.name) for h in hosts if h.runs_compute)
    places = defaultdict[Place, list[str]](list)
    for (name, zone, managed), names in alike.items():
        pool, at = plan.pools[name], plan.locate_setting(name, "images")
        storage, cell = pool.settings.images.identity, pool.settings.cell
        places[Place(storage, zone, cell, managed, pool.isolated, at)] += names
    return places


def mixed_storage(places: Places) -> Iterator[Found]:
    """A finding names the hosts whose storage is the rarer one, and so does its waiver."""
    in_zone = _clashes(places, by_zone=True)
    for odd, usual in in_zone:
        hosts, zones = _hosts(places, odd), sorted({zone_label(place.zone) for place in odd})
        listed = ", ".join(hosts) if len(hosts) <= _MOST_LISTED else "THESE HOSTS"
        waiver = f"{{rule: storage-identity, hosts: [{listed}], reason: WHY, expires: YYYY-MM-DD}}"
        yield Found(
            f"hosts keep disks on {odd[0].storage}, but share {name_some(zones, 3)} with "
            f"{_others(places, usual)}. {_harm([*odd, *usual])} The policy pack, at its default "
            "level, refuses this without a waiver",
            odd[0].at,
            hosts,
            remedy=f"{_WAYS} under `waivers`: {waiver}",
        )
    reported = {frozenset((odd[0].storage, usual[0].storage)) for odd, usual in in_zone}
    for odd, usual in _clashes(places, by_zone=False):
        if frozenset((odd[0].storage, usual[0].storage)) not in reported:
            yield Found(
                f"hosts keep disks on {odd[0].storage}, and a guest that was booted without a zone "
                f"can be sent between them and {_others(places, usual)}. {_harm([*odd, *usual])}",
                odd[0].at,
                _hosts(places, odd),
                remedy="Set `[DEFAULT] default_schedule_zone` on the control plane, which ties "
                "each new guest to a zone. Name the destination when you evacuate older ones.",
                level="info",
            )


def _clashes(places: Places, *, by_zone: bool) -> list[tuple[list[Place], list[Place]]]:
    """The places with a rarer storage, and their neighbours with the usual one."""
    zones = grouped((place.zone if by_zone else None, place) for place in places)
    found = defaultdict[tuple[str, str], tuple[set[Place], set[Place]]](lambda: (set(), set()))
    for members in zones.values():
        # A pool that names no cell may be in any.
        for cell in {place.cell for place in members if place.cell} or [""]:
            kinds = grouped((p.storage, p) for p in members if p.cell in (cell, None))
            sizes = {kind: sum(len(places[p]) for p in alike) for kind, alike in kinds.items()}
            usual = min((-size, _is_immovable(kind), kind) for kind, size in sizes.items())[-1]
            # Nova moves no disk that is on LVM, so two volume groups alone exchange none.
            for kind in () if all(map(_is_immovable, kinds)) else kinds.keys() - {usual}:
                found[kind, usual][0].update(kinds[kind])
                found[kind, usual][1].update(kinds[usual])

    def ordered(some: set[Place]) -> list[Place]:
        return sorted(some, key=lambda place: min(places[place]))

    return [(ordered(found[key][0]), ordered(found[key][1])) for key in sorted(found)]


def _harm(places: Sequence[Place]) -> str:
    if all(place.refuses for place in places):
        harm = "The pods refuse a resize or cold migration between them, and the guest runs on"
    else:
        harm = (
            "Not all of them run novapool's pods, so a resize or cold migration between them can "
            "replace the guest's disk with a fresh copy of its image"
        )
    backends = {Disks.of(place.storage).backend for place in places}
    if shared := " or ".join(sorted(backend.title for backend in backends if backend.is_shared)):
        harm += f"; an evacuation from {shared} to the other side boots a fresh copy of the image"
    if any(place.isolated for place in places):
        harm += ". `isolated` does not stop a resize, as that changes the flavor"
    return f"{harm}."


def _is_immovable(storage: str) -> bool:
    return bool(Disks.of(storage).backend.why_immovable)


def _hosts(places: Places, some: Iterable[Place]) -> list[str]:
    return sorted(host for place in some for host in places[place])


def _others(places: Places, usual: Sequence[Place]) -> str:
    return f"hosts on {usual[0].storage} ({name_some(_hosts(places, usual), 3)})"


def zone_label(name: str | None) -> str:
    return f"zone {name}" if name else "the default zone"
