"""The best setting for a set of CPUs, and the smallest change that makes a failing one start.

The flags that all of them offer are the goal. The model is only the name that comes closest, so
it is ranked by what a person would expect to read, and extra flags make up the difference.
"""

from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

from novapool.base.data import intersection, union
from novapool.cpu.catalogue import QEMU_REMOVED, CpuModel
from novapool.cpu.compare import Verdict
from novapool.cpu.description import is_versioned
from novapool.cpu.flags import (
    DROPPED_FROM_MODELS,
    HYPERVISOR,
    INVTSC,
    PDCM,
    SWITCHABLE,
    XSAVES,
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


@lru_cache(maxsize=4096)
def recommend(hosts: frozenset[HostCpu], nova: int) -> GuestCpu | None:
    """A setting that is proven to start on all of `hosts`, and gives the same CPU on each."""
    if not hosts or not all(host.is_x86 for host in hosts):
        return None
    common = common_flags(hosts, nova)
    never_added = INVTSC | HYPERVISOR | PDCM | XSAVES | vmx_details(common)
    ranked = []
    for model in candidates(hosts):
        in_all, in_any = either(host.model_flags(model.name) for host in hosts)
        required = common & ~in_all & ~never_added
        disabled = unwanted_flags(hosts, model.name, common)
        rank = (
            bool(common & ~in_all & _LONG_MODE),
            (in_any & ~common & ~SWITCHABLE).bit_count(),
            *oddness(model, hosts),
            -(in_all & ~SWITCHABLE & ~never_added).bit_count(),
            (required | disabled).bit_count(),
            disabled.bit_count(),
            model.name,
        )
        ranked.append((rank, model.name, required, disabled))
    settings = (setting((name,), *flags) for _, name, *flags in sorted(ranked))
    return next((guest for guest in settings if starts_on(hosts, guest, nova)), None)


def setting(models: tuple[str, ...], required: int, disabled: int) -> GuestCpu:
    flags = [f"-{name}" for name in names(disabled)] + [f"+{name}" for name in names(required)]
    return GuestCpu("custom", models, tuple(flags))


def starts_on(hosts: Collection[HostCpu], guest: GuestCpu, nova: int) -> bool:
    return all(check_startup(host, guest, nova=nova).verdict is Verdict.clear for host in hosts)


def common_flags(hosts: Collection[HostCpu], nova: int) -> int:
    """The flags that every host is proven to offer, under a name that its libvirt accepts."""
    common = _nameable(hosts) & intersection(host.offered.sure for host in hosts)
    if nova < HYPERVISOR_COMPARE_SINCE:
        common &= intersection(host.own.sure for host in hosts)
    return common


def unwanted_flags(hosts: Collection[HostCpu], model: str, common: int) -> int:
    """The flags to disable so that `model` is the same CPU on every host.

    QEMU's blockers count even where libvirt overlooks them: a guest would get such a flag on a
    host that has it, and then could not leave for one that does not.
    """
    opinions = (host.qemu_models.get(model.lower()) for host in hosts)
    blockers = union(opinion.blockers for opinion in opinions if opinion)
    in_any = union(host.model_flags(model).possible for host in hosts)
    unwanted = (in_any | blockers & _nameable(hosts)) & ~common
    # QEMU's EPYC-Rome has xsaves although the map's does not, and Linux takes the flag from
    # that processor because of an erratum.
    return unwanted | XSAVES if model.startswith("EPYC-Rome") else unwanted


def _nameable(hosts: Collection[HostCpu]) -> int:
    return intersection(view.known_flags for host in hosts for view in host.views)


def candidates(hosts: Collection[HostCpu]) -> Iterator[CpuModel]:
    """The models that a guest can be given, and that no host's QEMU is known to lack."""
    catalogues = {view.catalogue for host in hosts for view in host.views}
    models: dict[str, CpuModel] = {}
    for catalogue in sorted(catalogues, key=lambda catalogue: catalogue.release or (0, 0)):
        models |= catalogue.models
    for key, model in models.items():
        listed = all(key in host.qemu_models for host in hosts if host.qemu_models)
        if listed and not model.retired and model.name not in QEMU_REMOVED:
            yield model


def oddness(model: CpuModel, hosts: Collection[HostCpu]) -> tuple[bool, ...]:
    """Reasons to prefer another model, the weightiest first."""
    vendors = {host.vendor for host in hosts if host.vendor}
    return (
        bool(vendors) and model.vendor not in vendors,
        model.name.startswith(_SMALL_CORES) and not any(_has_small_cores(h) for h in hosts),
        is_versioned(model.name),  # Unknown to libvirt before 10.10.
    )


def _has_small_cores(host: HostCpu) -> bool:
    alike = [description.model or "" for description in host.descriptions]
    if host.family_model:
        models = host.views[-1].catalogue.models.values()
        alike = [model.name for model in models if host.family_model in model.signatures]
    return any(name.startswith(_SMALL_CORES) for name in alike)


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
        for model in (wanted, *_most_alike(hosts, wanted)):
            allowance = _MAX_DEFINING_FLAGS if model == wanted else 0
            if trimmed := _trimmed(hosts, GuestCpu("custom", (model,), flags), nova, allowance):
                models[model], flags = None, trimmed.extra_flags
                break
    result = GuestCpu("custom", tuple(models), flags)
    return result if starts_on(hosts, result, nova) else None


def _possible_on(hosts: frozenset[HostCpu], flag: str) -> bool:
    bit = mask([flag_name(flag)])
    named = bool(bit & _nameable(hosts))
    return named and (flag.startswith("-") or all(bit & host.offered.sure for host in hosts))


def _trimmed(
    hosts: frozenset[HostCpu], guest: GuestCpu, nova: int, allowance: int
) -> GuestCpu | None:
    """`guest` with the flags disabled that the hosts lack, if that makes it start."""
    results = (check_startup(host, guest, nova=nova) for host in hosts)
    lacked = union(mask(r.missing) | mask(r.hidden) & DROPPED_FROM_MODELS for r in results)
    if (lacked & ~SWITCHABLE).bit_count() > allowance:
        return None
    kept = (flag for flag in guest.extra_flags if not mask([flag_name(flag)]) & lacked)
    trimmed = GuestCpu("custom", guest.models, (*kept, *(f"-{name}" for name in names(lacked))))
    return trimmed if starts_on(hosts, trimmed, nova) else None


def _most_alike(hosts: frozenset[HostCpu], name: str) -> list[str]:
    wanted = next(iter(hosts)).catalogues.definition(name)
    if wanted is None:
        return []
    offered = intersection(host.offered.possible for host in hosts)
    ranked = sorted(
        (
            *oddness(model, hosts),
            (wanted.features & ~model.features & ~SWITCHABLE).bit_count(),
            (model.features & ~wanted.features & ~SWITCHABLE).bit_count(),
            (model.features & ~offered).bit_count(),
            (model.features ^ wanted.features).bit_count(),
            model.name,
        )
        for model in candidates(hosts)
    )
    return [str(rank[-1]) for rank in ranked]
