"""The best setting for a set of CPUs, and the smallest change that makes a failing one start.

The flags that all of them offer are the goal. The model is only the name that comes closest, so
it is ranked by what a person would expect to read, and extra flags make up the difference.
"""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property, lru_cache

from novapool.base.data import grouped, intersection, union
from novapool.cpu.catalogue import QEMU_REMOVED, Catalogue, CpuModel
from novapool.cpu.compare import Verdict
from novapool.cpu.description import is_versioned
from novapool.cpu.flags import (
    DROPPED_FROM_MODELS,
    HYPERVISOR,
    INVTSC,
    PDCM,
    SWITCHABLE,
    XSAVES,
    Bounds,
    either,
    mask,
    names,
    vmx_details,
)
from novapool.cpu.guest import GuestCpu, flag_name, respelt
from novapool.cpu.host import HostCpu
from novapool.cpu.startup import HYPERVISOR_COMPARE_SINCE, check_startup

_LONG_MODE = mask("lm")

_SMALL_CORES = ("n270", "Denverton", "Snowridge", "SierraForest", "ClearwaterForest", "KnightsMill")


class Hosts:
    """What some CPUs have in common, worked out once for all the models that are tried on them."""

    def __init__(self, cpus: Collection[HostCpu]) -> None:
        self.cpus = cpus
        self.nameable = intersection(view.known_flags for cpu in cpus for view in cpu.views)
        """The flags whose names every host's libvirt accepts."""
        self._vendors = {cpu.vendor for cpu in cpus if cpu.vendor}
        # A model's name stands for the same flags on all hosts with the same catalogues.
        self._readers = {cpu.catalogues_read: cpu for cpu in cpus}.values()
        self._listings = {cpu.descriptions: cpu.qemu_models for cpu in cpus}.values()

    def common_flags(self, nova: int) -> int:
        """The flags that every host is proven to offer, under a name that its libvirt accepts."""
        common = self.nameable & intersection(cpu.offered.sure for cpu in self.cpus)
        if nova < HYPERVISOR_COMPARE_SINCE:
            common &= intersection(cpu.own.sure for cpu in self.cpus)
        return common

    def model_flags(self, model: str) -> Bounds:
        return either([cpu.model_flags(model) for cpu in self._readers])

    def unwanted_flags(self, model: str, common: int) -> int:
        """The flags to disable so that `model` is the same CPU on every host.

        QEMU's blockers count even where libvirt overlooks them: a guest would get such a flag on a
        host that has it, and then could not leave for one that does not.
        """
        key = model.lower()
        blockers = union(listed[key].blockers for listed in self._listings if key in listed)
        unwanted = (self.model_flags(model).possible | blockers & self.nameable) & ~common
        # QEMU's EPYC-Rome has xsaves although the map's does not, and Linux takes the flag from
        # that processor because of an erratum.
        return unwanted | XSAVES if model.startswith("EPYC-Rome") else unwanted

    def candidates(self) -> list[CpuModel]:
        """The models that a guest can be given, and that no host's QEMU is known to lack."""
        catalogues = {catalogue for cpu in self._readers for catalogue in cpu.catalogues_read}
        models: dict[str, CpuModel] = {}
        for catalogue in sorted(catalogues, key=lambda catalogue: catalogue.release or (0, 0)):
            models |= catalogue.models
        listed = set(models).intersection(*filter(None, self._listings))
        return [
            model
            for key, model in models.items()
            if key in listed and not model.retired and model.name not in QEMU_REMOVED
        ]

    def oddness(self, model: CpuModel) -> tuple[bool, ...]:
        """Reasons to prefer another model, the weightiest first."""
        return (
            bool(self._vendors) and model.vendor not in self._vendors,
            model.name.startswith(_SMALL_CORES) and not self._has_small_cores,
            is_versioned(model.name),  # Unknown to libvirt before 10.10.
        )

    @cached_property
    def _has_small_cores(self) -> bool:
        return any(
            cpu.family_model in _small_core_numbers(cpu.views[-1].catalogue)
            if cpu.family_model
            else any((each.model or "").startswith(_SMALL_CORES) for each in cpu.descriptions)
            for cpu in self.cpus
        )


@lru_cache(maxsize=16)
def _small_core_numbers(catalogue: Catalogue) -> frozenset[tuple[int, ...]]:
    small = (model for model in catalogue.models.values() if model.name.startswith(_SMALL_CORES))
    return frozenset(numbers for model in small for numbers in model.signatures)


@lru_cache(maxsize=4096)
def recommend(cpus: frozenset[HostCpu], nova: int) -> GuestCpu | None:
    """A setting that is proven to start on all of `cpus`, and gives the same CPU on each."""
    if not cpus or not all(cpu.is_x86 for cpu in cpus):
        return None
    settings = _best_first(Hosts(cpus), nova)
    return next((guest for guest in settings if starts_on(cpus, guest, nova)), None)


def _best_first(hosts: Hosts, nova: int) -> Iterator[GuestCpu]:
    common = hosts.common_flags(nova)
    never_added = INVTSC | HYPERVISOR | PDCM | XSAVES | vmx_details(common)

    def misfit(model: CpuModel) -> tuple[bool, int]:
        in_all, in_any = hosts.model_flags(model.name)
        return bool(common & ~in_all & _LONG_MODE), (in_any & ~common & ~SWITCHABLE).bit_count()

    def ranked(model: CpuModel) -> tuple[tuple[int, ...], str, int, int]:
        in_all = hosts.model_flags(model.name).sure
        required = common & ~in_all & ~never_added
        disabled = hosts.unwanted_flags(model.name, common)
        rank = (
            *hosts.oddness(model),
            -(in_all & ~SWITCHABLE & ~never_added).bit_count(),
            (required | disabled).bit_count(),
            disabled.bit_count(),
        )
        return rank, model.name, required, disabled

    # One of the models that fit best nearly always starts, so the others are seldom ranked.
    by_misfit = grouped((misfit(model), model) for model in hosts.candidates())
    for _, models in sorted(by_misfit.items()):
        for _, name, required, disabled in sorted(map(ranked, models)):
            yield setting((name,), required, disabled)


def setting(models: tuple[str, ...], required: int, disabled: int) -> GuestCpu:
    flags = [f"-{name}" for name in names(disabled)] + [f"+{name}" for name in names(required)]
    return GuestCpu("custom", models, tuple(flags))


def starts_on(hosts: Collection[HostCpu], guest: GuestCpu, nova: int) -> bool:
    return all(check_startup(host, guest, nova=nova).verdict is Verdict.clear for host in hosts)


# With more than this many of its defining flags off, a model's name would mislead.
_MAX_DEFINING_FLAGS = 2


def nearest_setting(hosts: Iterable[HostCpu], guest: GuestCpu, *, nova: int) -> GuestCpu | None:
    """The setting closest to `guest` that is proven to start on all of `hosts`.

    Each model keeps its name if disabling a few flags is enough, and is otherwise replaced by the
    most similar model. A setting that starts is returned as it is. None if nothing is proven to.
    """
    return _nearest(frozenset(hosts), guest, nova)


@lru_cache(maxsize=1024)
def _nearest(hosts: frozenset[HostCpu], guest: GuestCpu, nova: int) -> GuestCpu | None:
    if starts_on(hosts, guest, nova):
        return guest
    if not hosts or not all(host.is_x86 for host in hosts):
        return None
    meant = respelt(guest, next(iter(hosts)).catalogues)
    flags = tuple(flag for flag in meant.extra_flags if _possible_on(hosts, flag))
    models: dict[str, None] = {}
    for wanted in meant.models:
        for model in _most_alike(hosts, wanted):
            allowance = _MAX_DEFINING_FLAGS if model == wanted else 0
            if trimmed := _trimmed(hosts, GuestCpu("custom", (model,), flags), nova, allowance):
                if model != wanted:
                    trimmed = _or_baseline(hosts, trimmed, wanted, nova)
                models[trimmed.models[0]], flags = None, trimmed.extra_flags
                break
    result = GuestCpu("custom", tuple(models), flags)
    return result if starts_on(hosts, result, nova) else None


def _or_baseline(hosts: frozenset[HostCpu], guest: GuestCpu, wanted: str, nova: int) -> GuestCpu:
    """The baseline's model, if it keeps more of `wanted` than the substitute in `guest` does.

    Where hosts lack a few flags that all recent models have, only very old ones start untrimmed.
    """
    host = next(iter(hosts))
    worth = host.model_flags(wanted).sure & ~SWITCHABLE
    worth &= intersection(cpu.offered.sure for cpu in hosts) & ~guest.required

    def lost(cpu: GuestCpu) -> int:
        return (worth & ~host.model_flags(cpu.models[0]).sure).bit_count()

    best = recommend(hosts, nova) if lost(guest) > _MAX_DEFINING_FLAGS else None
    if not best or lost(best) >= lost(guest):
        return guest
    removed = (flag for flag in best.extra_flags if flag.startswith("-"))
    flags = tuple(dict.fromkeys((*guest.extra_flags, *removed)))
    advised = GuestCpu("custom", best.models, flags)
    return advised if starts_on(hosts, advised, nova) else guest


def _possible_on(hosts: frozenset[HostCpu], flag: str) -> bool:
    bit = mask([flag_name(flag)])
    named = bool(bit & Hosts(hosts).nameable)
    return named and (flag.startswith("-") or all(bit & host.offered.sure for host in hosts))


def _trimmed(
    hosts: frozenset[HostCpu], guest: GuestCpu, nova: int, allowance: int
) -> GuestCpu | None:
    """`guest` with the flags disabled that the hosts lack, if that makes it start."""
    lacked = 0
    for host in hosts:
        result = check_startup(host, guest, nova=nova)
        lacked |= mask(result.missing) | mask(result.hidden) & DROPPED_FROM_MODELS
        if (lacked & ~SWITCHABLE).bit_count() > allowance:
            return None
    kept = (flag for flag in guest.extra_flags if not mask([flag_name(flag)]) & lacked)
    trimmed = GuestCpu("custom", guest.models, (*kept, *(f"-{name}" for name in names(lacked))))
    return trimmed if starts_on(hosts, trimmed, nova) else None


def _most_alike(cpus: frozenset[HostCpu], name: str) -> Iterator[str]:
    """The model itself, and then the others."""
    yield name
    wanted = next(iter(cpus)).catalogues.definition(name)
    if wanted is None:
        return
    hosts, offered = Hosts(cpus), intersection(cpu.offered.possible for cpu in cpus)
    ranked = sorted(
        (
            *hosts.oddness(model),
            (wanted.features & ~model.features & ~SWITCHABLE).bit_count(),
            (model.features & ~wanted.features & ~SWITCHABLE).bit_count(),
            (model.features & ~offered).bit_count(),
            (model.features ^ wanted.features).bit_count(),
            model.name,
        )
        for model in hosts.candidates()
    )
    yield from (str(rank[-1]) for rank in ranked)
