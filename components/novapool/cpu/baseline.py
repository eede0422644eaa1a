"""The baseline advisor: one CPU for a set of hosts, what it costs, and what else they could do."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from novapool.base.data import grouped, intersection, positions, union
from novapool.base.progress import tracked
from novapool.base.words import name_some
from novapool.cpu.compare import CAPABILITIES, DOMCAPABILITIES
from novapool.cpu.flags import HYPERVISOR, INVTSC, PDCM, SWITCHABLE, XSAVES, names, vmx_details
from novapool.cpu.guest import GuestCpu
from novapool.cpu.host import HostCpu
from novapool.cpu.profile import GuestProfile, guest_flags, guest_profile, headlines
from novapool.cpu.recommend import Hosts, recommend, setting, starts_on
from novapool.cpu.startup import HYPERVISOR_COMPARE_SINCE, NEWEST_NOVA, usable_models

_MAX_LIMITS = 5

Kinds = Mapping[HostCpu, list[str]]


@dataclass(frozen=True, slots=True)
class LeftOut:
    """Flags that every host has and the recommendation does not ask for."""

    flags: tuple[str, ...]
    reason: str


@dataclass(frozen=True, slots=True)
class Loss:
    """What guests on these hosts would have had under host-model."""

    hosts: tuple[str, ...]
    flags: tuple[str, ...]
    headlines: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Limit:
    """Hosts that hold the baseline down, and what the others could run without them."""

    hosts: tuple[str, ...]
    gained: tuple[str, ...]
    headlines: tuple[str, ...]
    setting: GuestCpu
    level: int | None


@dataclass(frozen=True, slots=True)
class Tier:
    """A setting for some of the hosts."""

    name: str
    hosts: tuple[str, ...]
    setting: GuestCpu


@dataclass(frozen=True, slots=True)
class Baseline:
    usable: tuple[str, ...]
    """Models with which nova-compute starts on every host."""
    unknown: tuple[str, ...]
    recommended: GuestCpu | None
    profile: GuestProfile | None
    left_out: tuple[LeftOut, ...]
    losses: tuple[Loss, ...]
    limits: tuple[Limit, ...]
    generations: tuple[Tier, ...]
    """One pool for each generation, poorest first. A pool lists the poorer ones' models too."""
    by_vendor: tuple[Tier, ...]
    """Empty unless the hosts are of several vendors."""
    notes: tuple[str, ...]


def advise_baseline(hosts: Mapping[str, HostCpu], *, nova: int = NEWEST_NOVA) -> Baseline:
    """Advise on hosts given by name. The work grows with the kinds of CPU among them."""
    if not hosts:
        raise ValueError("a baseline needs at least one host")
    kinds = grouped((hosts[name], name) for name in sorted(hosts))
    usable, unknown = _common_models(kinds, nova)
    vendors = _by_vendor(kinds)
    recommended = recommend(frozenset(kinds), nova)
    flags = _flags_on(kinds, recommended) if recommended else 0
    first = next(iter(kinds))
    return Baseline(
        usable,
        unknown,
        recommended,
        guest_profile(recommended, first.catalogues, _strictest(kinds)) if recommended else None,
        _left_out(kinds, flags, nova) if recommended else (),
        _losses(kinds, flags) if recommended else (),
        _limits(kinds, flags, nova) if recommended else (),
        tuple(tier for members in vendors.values() for tier in _generations(members, nova)),
        tuple(
            Tier(vendor, _names(members, members), best)
            for vendor, members in vendors.items()
            if len(vendors) > 1 and (best := recommend(frozenset(members), nova))
        ),
        _notes(kinds, list(vendors), recommended, nova),
    )


def _common_models(kinds: Kinds, nova: int) -> tuple[tuple[str, ...], tuple[str, ...]]:
    first, *others = kinds
    models = usable_models(first, nova=nova)
    usable, possible = set(models.usable), frozenset((*models.usable, *models.unknown))
    for kind in tracked(others, "Trying models"):
        models = usable_models(kind, nova=nova, among=possible)
        usable.intersection_update(models.usable)
        possible = possible.intersection((*models.usable, *models.unknown))
    return tuple(sorted(usable)), tuple(sorted(possible - usable))


def _by_vendor(kinds: Kinds) -> dict[str, Kinds]:
    found: dict[str, dict[HostCpu, list[str]]] = defaultdict(dict)
    for kind, members in kinds.items():
        found[(kind.vendor or "unknown vendor") if kind.is_x86 else kind.arch][kind] = members
    return {vendor: found[vendor] for vendor in sorted(found)}


def _strictest(kinds: Kinds) -> HostCpu:
    """The host by which to judge mitigations: Intel's need the most."""
    return next((kind for kind in kinds if kind.vendor == "Intel"), next(iter(kinds)))


def _flags_on(kinds: Iterable[HostCpu], guest: GuestCpu) -> int:
    return intersection(guest_flags(guest, kind.catalogues, kind).sure for kind in kinds)


def _names(kinds: Kinds, some: Iterable[HostCpu]) -> tuple[str, ...]:
    return tuple(sorted(name for kind in some for name in kinds[kind]))


def _likely(kind: HostCpu) -> int:
    """The flags that a host offers, or has and may offer."""
    return kind.offered.sure | kind.own.sure & kind.offered.possible


def _left_out(kinds: Kinds, kept: int, nova: int) -> tuple[LeftOut, ...]:
    rest = intersection(map(_likely, kinds)) & ~kept
    offered = intersection(kind.offered.sure for kind in kinds)
    reasons = (
        (INVTSC, "a guest with it cannot be live-migrated"),
        (HYPERVISOR, "QEMU sets it for every guest, so it need not be asked for"),
        (PDCM, "it needs a virtual PMU, and some releases of QEMU 10 fail to migrate it"),
        (
            XSAVES,
            "libvirt marks it as not migratable, and Linux turns it off on AMD Zen 1 and 2; "
            "it is kept only where the model itself has it",
        ),
        (vmx_details(rest), "QEMU picks these details of nested VMX to suit the model"),
        (~offered, f"the facts do not prove that KVM offers them; {DOMCAPABILITIES} would"),
        (
            -1 if nova < HYPERVISOR_COMPARE_SINCE else 0,
            f"Nova {nova} accepts only flags that {CAPABILITIES} shows on every host",
        ),
        (-1, "not every host's libvirt has a name for them"),
    )
    found = []
    for flags, reason in reasons:
        if rest & flags:
            found.append(LeftOut(names(rest & flags), reason))
            rest &= ~flags
    return tuple(found)


def _worth_naming(flags: int) -> int:
    return flags & ~(INVTSC | HYPERVISOR | PDCM | vmx_details(flags))


def given_up(host: HostCpu, guest: GuestCpu, before: GuestCpu | None = None) -> tuple[str, ...]:
    """The flags that a guest lacks, of those that the host offers or that `before` gave it."""
    had = guest_flags(before, host.catalogues, host).sure if before else _likely(host)
    return names(_worth_naming(had & ~guest_flags(guest, host.catalogues, host).possible))


def _losses(kinds: Kinds, kept: int) -> tuple[Loss, ...]:
    by_loss = grouped((_worth_naming(_likely(kind) & ~kept), kind) for kind in kinds)
    losses = (Loss(_names(kinds, some), names(f), headlines(f)) for f, some in by_loss.items())
    return tuple(sorted(losses, key=lambda loss: (len(loss.flags), loss.hosts)))


def _limits(kinds: Kinds, kept: int, nova: int) -> tuple[Limit, ...]:
    """For each flag that only some hosts offer, try the baseline without those that do not."""
    offered = [(Hosts([kind]).common_flags(nova), kind) for kind in kinds]
    partial = _worth_naming(union(flags for flags, _ in offered) & ~kept)
    lacking = {
        frozenset([kind for flags, kind in offered if not flags >> flag & 1])
        for flag in positions(partial)
    }
    limits: list[Limit] = []
    seen: list[tuple[frozenset[HostCpu], object]] = []
    every = frozenset(kinds)
    for poor in sorted(filter(None, lacking), key=lambda s: (len(n := _names(kinds, s)), n)):
        if len(limits) == _MAX_LIMITS:
            break
        rest = every - poor
        better = recommend(rest, nova)
        gained = _worth_naming(_flags_on(rest, better) & ~kept) if better else 0
        if not better or not gained:
            continue
        gist = better.models, headlines(gained)
        # Losing more hosts for the same model and capabilities is not worth a line.
        if any(fewer <= poor and gist == earlier for fewer, earlier in seen):
            continue
        seen.append((poor, gist))
        level = guest_profile(better, next(iter(rest)).catalogues).level
        limits.append(Limit(_names(kinds, poor), names(gained), gist[1], better, level))
    return tuple(limits)


def _generations(kinds: Kinds, nova: int) -> list[Tier]:
    """Pools whose first model is the same CPU everywhere, so that plain guests go anywhere."""
    base = recommend(frozenset(kinds), nova)
    if base is None:
        return []
    each = tracked(kinds, "Choosing a model for each CPU")
    members = grouped(((recommend(frozenset([k]), nova) or base).models[0], k) for k in each)
    core = {name: _defining(some[0].model_flags(name).sure) for name, some in members.items()}
    order = sorted(members, key=lambda name: (core[name].bit_count(), name))
    base_core = _defining(_flags_on(kinds, base))
    # A richer model is listed wherever it fits, with flags that let its guests move among those.
    extras, listed = [], set()
    for model in order:
        able = [kind for kind in kinds if not core[model] & ~kind.offered.sure]
        if able and core[model] & ~base_core and core[model] not in listed:
            listed.add(core[model])
            common = Hosts(able)
            unwanted = common.unwanted_flags(model, common.common_flags(nova)) & ~base.required
            extras.append((model, unwanted, set(able)))
    tiers = []
    for name in order:
        best = base
        for model, unwanted, hosts in extras:
            longer = setting((*best.models, model), base.required, best.disabled | unwanted)
            if hosts.issuperset(members[name]) and starts_on(members[name], longer, nova):
                best = longer
        tiers.append(Tier(name, _names(kinds, members[name]), best))
    return tiers


def _defining(flags: int) -> int:
    return _worth_naming(flags) & ~SWITCHABLE


def _notes(
    kinds: Kinds, vendors: list[str], recommended: GuestCpu | None, nova: int
) -> tuple[str, ...]:
    notes = []
    if others := sorted({kind.arch for kind in kinds if not kind.is_x86}):
        notes.append(
            f"Only x86 CPUs are catalogued, so nothing is advised for {' or '.join(others)}. Give "
            "such hosts a pool with host-passthrough, whose guests move between equal CPUs."
        )
    elif len(vendors) > 1:
        notes.append(
            f"The hosts are of several vendors ({', '.join(vendors)}). A common model passes "
            "libvirt's checks, but a guest's kernel picks its mitigations and system call "
            "instructions by the vendor that it booted on, and may crash on the other. "
            "Use one pool for each vendor."
        )
    if thin := [kind for kind in kinds if kind.is_x86 and not kind.host_model]:
        notes.append(
            f"The facts of {name_some(_names(kinds, thin), 3)} do not show what KVM offers, so "
            "only flags that it is certain to pass on are used, and mitigations may be left out. "
            f"Run {DOMCAPABILITIES} there before you pin this baseline."
        )
    if nova < HYPERVISOR_COMPARE_SINCE and not all(kind.reported_model for kind in kinds):
        notes.append(f"Nova {nova} compares with the host's own CPU; add {CAPABILITIES} for each.")
    if recommended is None and not others:
        notes.append("No model is proven to start on every host.")
    return tuple(notes)
