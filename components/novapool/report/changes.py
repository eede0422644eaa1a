"""What a change does to hosts, their guests and their paths, with each thing said once."""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from novapool.base.data import grouped
from novapool.base.words import code, count, name_some
from novapool.cpu import GuestCpu, HostCpu, guest_profile
from novapool.cpu.baseline import given_up
from novapool.cpu.flags import listing
from novapool.impact.compare import Change
from novapool.impact.hosts import Effect, Move
from novapool.impact.paths import OldGuests, PathChange
from novapool.plan import Plan
from novapool.plan.migration import kind_of
from novapool.plan.words import generations, guest_title, listed_hosts, some_hosts
from novapool.report.blocks import MOST_ITEMS, Item, Section
from novapool.rules.grouping import hosts_by_cpu

T = TypeVar("T")
Ends = tuple[Sequence[str], ...]

_POD_WORDS = {"outdated": "becomes outdated, and is replaced only by a rollout"}
_FEW = 4
# A large and diverse fleet has thousands of changed paths. Only these are put into words.
_MOST_READ = 100


def hosts_section(change: Change) -> Section:
    def gist(effect: Effect, host: str) -> Hashable:
        pods = effect.status, _fails(change, effect, host), effect.nova_compute, effect.libvirt
        if effect.status == "changed":
            return *pods, effect.moves, effect.joins, effect.leaves
        return *pods, effect.pool, _plan_of(change, effect).hosts[host].group

    pairs = ((effect, host) for effect, hosts in change.effects.items() for host in hosts)
    sets = grouped((gist(*pair), pair) for pair in pairs).values()
    ranked = sorted(sets, key=lambda alike: (alike[0][0].status, -len(alike)))
    items = [_effect(change, alike) for alike in ranked[:MOST_ITEMS]]
    return Section("Hosts", items, more=len(ranked) - len(items))


def _fails(change: Change, effect: Effect, host: str) -> bool:
    return effect.nova_compute in ("starts", "restarts") and not kind_of(change.new, host).starts


def _plan_of(change: Change, effect: Effect) -> Plan:
    return change.old if effect.status == "removed" else change.new


def _effect(change: Change, alike: Sequence[tuple[Effect, str]]) -> Item:
    effect, hosts = alike[0][0], sorted(host for _, host in alike)
    plan = _plan_of(change, effect)
    pools = sorted({each.pool for each, _ in alike})
    place = [f"pool{'s' * (len(pools) > 1)} {name_some(map(code, pools), _FEW)}"]
    details: list[str] = []
    if effect.status == "changed":
        details += (move_text(plan, move) for move in effect.moves)
    else:
        zones = Counter(filter(None, (plan.hosts[host].zone for host in hosts)))
        shares = (code(zone) + f" ({n})" * (len(zones) > 1) for zone, n in zones.most_common())
        place += [f"zone{'s' * (len(zones) > 1)} {name_some(shares, _FEW)}"] if zones else []
        place += [f"CPU group {code(group)}"] if (group := plan.hosts[hosts[0]].group) else []
    fails = _fails(change, effect, hosts[0])
    if effect.status == "added" and not fails:
        details += _new_guests(plan, hosts)
    for verb in ("joins", "leaves"):
        if aggregates := sorted({name for each, _ in alike for name in getattr(each, verb)}):
            details.append(f"{verb} {name_some(map(code, aggregates), 6)}")
    pods = {"nova-compute": effect.nova_compute, "libvirt": effect.libvirt}
    actions = {pod: _POD_WORDS.get(action, action) for pod, action in pods.items() if action}
    if fails:
        runs = effect.nova_compute == "restarts"
        actions["nova-compute"] = "stops, and would not start again" if runs else "would not start"
    if actions:
        details.append("; ".join(map(" ".join, actions.items())))
    return Item(listed_hosts(plan, hosts), ["; ".join(place), *details], effect.status)


def _new_guests(plan: Plan, hosts: Sequence[str]) -> Iterator[str]:
    """For hosts of one pool."""
    pool = plan.pools[plan.hosts[hosts[0]].pool]
    first = GuestCpu(pool.guest.mode, pool.guest.models[:1], pool.guest.extra_flags)

    def words(cpu: HostCpu | None) -> str:
        if not (cpu and cpu.is_x86 and pool.settings.virt_type == "kvm"):
            return ""
        level = guest_profile(first, cpu.catalogues, cpu).level
        lost = given_up(cpu, first)
        rest = f"give up {listing(lost)}" if lost else "keep all that the hardware offers"
        return f"{f' (x86-64-v{level})' if level else ''}, and {rest}"

    by_cpu = hosts_by_cpu(plan, hosts).items()
    found = grouped((words(cpu), host) for cpu, members in by_cpu for host in members)
    for text, members in sorted(found.items(), key=lambda pair: -len(pair[1]))[:_FEW]:
        on = f" on {count(len(members), 'host')}" if len(found) > 1 else ""
        yield f"guests{on} get {code(guest_title(first))}{text}"
    if later := pool.guest.models[1:]:
        yield f"a flavor's CPU traits can select {name_some(map(code, later), _FEW)} instead"


def move_text(plan: Plan, move: Move) -> str:
    if move.what == "CPU flags":
        parts = (("lost", move.old), ("gained", move.new))
        return "; ".join(f"CPU flags {verb}: {listing(f.split())}" for verb, f in parts if f)
    old = f"{code(move.old)} → " if move.old else ""
    new = code(move.new) if move.new else "none"
    if move.what == "CPU group" and (
        known := generations(plan, plan.groups.get(move.new or "", ()))
    ):
        new = f"{name_some(known, 1)} ({new})"
    return f"{move.what}: {old}{new}"


def guests_section(change: Change) -> Section:
    plan = change.new
    read = heapq.nlargest(_MOST_READ, change.old_guests, key=lambda guests: len(guests.hosts))
    found = _across_zones(
        plan, read, lambda g: (g.hosts, g.destinations, g.closed), lambda g: (g.old, g.new)
    )
    items = [_old_guests(plan, *each) for each in found[:MOST_ITEMS]]
    left_out = len(change.old_guests) - len(read) + len(found) - len(items)
    return Section("Running guests", items, more=left_out)


def _old_guests(plan: Plan, guests: OldGuests, ends: Ends, within: str) -> Item:
    hosts, destinations, closed = ends
    kept = code(guest_title(guests.old))
    if guests.old == guests.new:
        text = f"keep the CPU that {kept} gave them before the change"
    else:
        text = f"keep {kept}; after a hard reboot they get {code(guest_title(guests.new))}"
        known = (cpu for cpu in hosts_by_cpu(plan, hosts) if cpu and cpu.is_x86)
        if lost := {flag for cpu in known for flag in given_up(cpu, guests.new, guests.old)}:
            text += f", and lose {listing(lost)}"
    reach = "each other's hosts" if destinations == hosts else some_hosts(plan, destinations)
    details = [f"they can still go to {reach}{within}" if destinations else "they can go nowhere"]
    if closed:
        details.append(f"unlike new guests, they cannot go to {some_hosts(plan, closed)}")
    return Item(f"Guests on {some_hosts(plan, hosts)} {text}", details)


def paths_section(title: str, plan: Plan, changes: Sequence[PathChange]) -> Section:
    read = heapq.nlargest(_MOST_READ, changes, key=lambda p: len(p.sources) * len(p.destinations))
    # No guest will ever leave a host on which nova-compute cannot start.
    real = (path for path in read if any(kind_of(plan, host).starts for host in path.sources))
    found = _across_zones(plan, real, lambda p: (p.sources, p.destinations), lambda p: p.reasons)
    pending = {(ends, path.reasons): within for path, ends, within in found}
    items: list[Item] = []
    above: Sequence[str] = ()
    while pending and len(items) < MOST_ITEMS:
        ends, reasons = key = next(iter(pending))
        within = pending.pop(key)
        sources, destinations = (some_hosts(plan, end) for end in ends)
        if ends[0] == ends[1]:
            text = f"among {sources}"
        elif pending.pop((ends[::-1], reasons), None) is not None:
            text = f"both ways between {sources} and {destinations}"
        else:
            text = f"from {sources} to {destinations}"
        if reasons and reasons == above:
            items.append(Item(f"{text}{within}, for the same reason"))
        else:
            items.append(Item(text + within, reasons))
        above = reasons
    return Section(title, items, more=len(changes) - len(read) + len(pending))


def _across_zones(
    plan: Plan, things: Iterable[T], ends_of: Callable[[T], Ends], gist: Callable[[T], Hashable]
) -> list[tuple[T, Ends, str]]:
    """Joins what holds for the same pools and groups in several zones, and says so if it did."""
    turns = defaultdict[Hashable, Iterator[int]](itertools.count)
    sets = defaultdict[Hashable, list[T]](list)
    for thing in things:
        ends = [[plan.hosts[name] for name in end] for end in ends_of(thing)]
        zones = frozenset(host.zone for end in ends for host in end)
        sorts = tuple(frozenset((host.pool, host.group) for host in end) for end in ends)
        key = gist(thing), sorts, len(zones) == 1 or zones
        sets[key, next(turns[key, zones])].append(thing)

    def joined(alike: Sequence[T]) -> tuple[T, Ends, str]:
        sides = zip(*map(ends_of, alike), strict=True)
        ends = tuple(tuple(sorted(itertools.chain(*side))) for side in sides)
        return alike[0], ends, ", within each zone" if len(alike) > 1 else ""

    return list(map(joined, sets.values()))
