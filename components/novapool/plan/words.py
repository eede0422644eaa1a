"""Hosts, hardware and guests' CPUs in an operator's words: `36 Broadwell hosts in rack r16`."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from novapool.base.words import and_list, count, literal, name_some
from novapool.cpu import GuestCpu
from novapool.cpu.generation import generation
from novapool.plan.model import HostPlan, Plan, per_plan

_FEW_HOSTS = 2
_FEW_VALUES = 3
_WIDEST_GUEST = 48
_PLACES = ("rack", "cabinet", "chassis", "row", "room")


class _Fact(NamedTuple):
    """Something that hosts can share. Of two that say as much, the one that sorts first is used."""

    rank: int
    noun: str
    label: str = ""


_POOL, _ZONE = _Fact(1, "pool"), _Fact(2, "zone")
_VERSIONS = (_Fact(5, "QEMU"), _Fact(6, "kernel"), _Fact(7, "libvirt"))
_GENERATION, _VENDOR = _Fact(4, "generation"), _Fact(4, "vendor")


def some_hosts(plan: Plan, names: Collection[str]) -> str:
    """One or two hosts by name, and more by what they share."""
    if len(names) > _FEW_HOSTS:
        return counted_hosts(plan, names, example=True)
    known = and_list(generations(plan, sorted(names)))
    return (and_list(sorted(names)) or "no host") + (f" ({known})" if known else "")


def counted_hosts(plan: Plan, names: Collection[str], example: bool = False) -> str:
    """What the hosts share. If others do too: `4 of the 36 Broadwell hosts in rack r16`."""
    hosts = set(names)
    if not hosts or not hosts <= plan.hosts.keys():
        return count(len(hosts), "host")
    noun, alike = "host", set(plan.hosts)
    for fact in (_GENERATION, _VENDOR):
        if shared := _shared(plan, fact, hosts, _FEW_VALUES if fact is _GENERATION else 1):
            noun, alike = f"{and_list(shared[0])} host", shared[1]
            break
    most = {fact: 1 if fact in _VERSIONS else _FEW_VALUES for fact in _facts(plan, min(hosts))}
    options = {f: found for f in most if (found := _shared(plan, f, hosts, most[f]))}

    def merit(fact: _Fact) -> tuple[object, ...]:
        values, having = options[fact]
        is_one_place = fact.rank == 0 and len(values) == 1
        return not is_one_place, len(having & alike), len(values), fact.rank, len(having), fact

    scopes: list[str] = []
    while options and len(scopes) < 2:
        best = min(options, key=merit)
        values, having = options.pop(best)
        # The first scope says where the hosts are, even if their hardware tells them apart.
        locates = not scopes and len(values) == 1 and len(having) < len(plan.hosts)
        if (locates and best not in _VERSIONS) or (
            not alike <= having and (len(values) == 1 or not scopes)
        ):
            scopes.append(_scope(best, values))
            alike = alike & having
    if len(scopes) > 1 and scopes[0].startswith("in "):
        scopes[1] = scopes[1].removeprefix("in ")
    where = f" {', '.join(scopes)}" if scopes else ""
    if len(alike) == len(hosts):
        return count(len(hosts), noun) + where
    share = f"{len(hosts)} of the {count(len(alike), noun)}{where}"
    if not where:
        share = count(len(hosts), noun)
    return share + (f" (such as {min(hosts)})" if example else "")


def listed_hosts(plan: Plan, names: Sequence[str], most: int = 4) -> str:
    """What the hosts share, and the first of their names."""
    if len(names) <= _FEW_HOSTS:
        return some_hosts(plan, names)
    shared, first = counted_hosts(plan, names), name_some(names, most)
    return first if shared == count(len(names), "host") else f"{shared}: {first}"


def generations(plan: Plan, names: Iterable[str]) -> list[str]:
    """Those of the hosts that have CPU facts, the commonest first."""
    cpus = (host.cpu for name in names if (host := plan.hosts.get(name)))
    return [literal(name) for name, _ in Counter(map(generation, filter(None, cpus))).most_common()]


def group_title(plan: Plan, group: str) -> str:
    """Such as `Sapphire Rapids (intel-6-143-6)`."""
    known = name_some(generations(plan, plan.groups.get(group, ())), 1)
    return f"{known} ({group})" if known else group


def guest_title(guest: GuestCpu) -> str:
    """The setting, with a long list of models or flags cut short."""
    if len(str(guest)) <= _WIDEST_GUEST:
        return str(guest)
    models = guest.models if len(guest.models) < 3 else (guest.models[0], "...", guest.models[-1])
    flags = f" ({count(len(guest.extra_flags), 'flag')})" if guest.extra_flags else ""
    return (",".join(models) or guest.mode) + flags


def _facts(plan: Plan, host: str) -> Iterator[_Fact]:
    yield from (_POOL, _ZONE, *_VERSIONS)
    for key in plan.hosts[host].facts.labels.keys() - {plan.fleet.spec.zones.label}:
        noun = key.rpartition("/")[2].rpartition(".")[2].lower()
        yield _Fact(0, noun, key) if noun in _PLACES else _Fact(3, "", key)


def _scope(fact: _Fact, values: list[str]) -> str:
    if fact in _VERSIONS:
        return f"with {fact.noun} {values[0]}"
    if not fact.noun:
        return f"with {literal(fact.label)}={' or '.join(values)}"
    plural = "s" * (len(values) > 1 and not fact.noun.endswith("s"))
    return f"in {fact.noun}{plural} {and_list(values)}"


def _shared(
    plan: Plan, fact: _Fact, hosts: set[str], most: int
) -> tuple[list[str], set[str]] | None:
    """The few values that the hosts have, and all hosts that have one of them."""
    values: set[str] = set()
    for name in hosts:
        values.add(value := _value(plan.hosts[name], fact))
        if not value or len(values) > most:
            return None
    having = _hosts_by(plan, fact)
    return list(map(literal, sorted(values))), set[str]().union(*(having[v] for v in values))


def _value(host: HostPlan, fact: _Fact) -> str:
    if fact.label:
        return host.facts.labels.get(fact.label, "")
    if fact in (_POOL, _ZONE):
        return host.pool if fact is _POOL else host.zone or ""
    if fact in _VERSIONS:
        return getattr(host.facts.versions, fact.noun.lower()) or ""
    if host.cpu is None:
        return ""
    return generation(host.cpu) if fact is _GENERATION else host.cpu.vendor or ""


def _hosts_by(plan: Plan, fact: _Fact) -> Mapping[str, set[str]]:
    indexes = _indexes(plan)
    if fact not in indexes:
        indexes[fact] = defaultdict(set)
        for name, host in plan.hosts.items():
            indexes[fact][_value(host, fact)].add(name)
    return indexes[fact]


@per_plan
def _indexes(plan: Plan) -> dict[_Fact, dict[str, set[str]]]:
    return {}
