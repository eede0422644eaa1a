"""The best named model and extra flags for a set of CPUs.

The flags that all of them offer are the goal. The model is only the name that comes closest, so
it is ranked by what a person would expect to read, and extra flags make up the difference.
"""

from collections.abc import Collection, Iterator
from functools import lru_cache, reduce
from operator import and_, or_

from novapool.cpu import families, qemu
from novapool.cpu.catalogue import Model
from novapool.cpu.flags import mask, names, vmx_details
from novapool.cpu.guest import GuestCpu
from novapool.cpu.host import HostCpu
from novapool.cpu.spelling import is_versioned
from novapool.cpu.startup import HYPERVISOR_COMPARE_SINCE, check_startup
from novapool.cpu.verdict import Verdict

XSAVES = mask("xsaves")
_LONG_MODE = mask("lm")

_SMALL_CORES = ("n270", "Denverton", "Snowridge", "SierraForest", "ClearwaterForest", "KnightsMill")


@lru_cache(maxsize=4096)
def recommend(hosts: frozenset[HostCpu], nova: int) -> GuestCpu | None:
    """A setting that is proven to start on all of `hosts`, and gives the same CPU on each."""
    if not hosts or not all(host.is_x86 for host in hosts):
        return None
    common = common_flags(hosts, nova)
    never_added = families.INVTSC | families.HYPERVISOR | XSAVES | vmx_details(common)
    ranked = []
    for model in candidates(hosts):
        in_all, in_any = model_flags(hosts, model.name)
        required = common & ~in_all & ~never_added
        disabled = unwanted_flags(hosts, model.name, common)
        rank = (
            bool(common & ~in_all & _LONG_MODE),
            (in_any & ~common & ~families.SWITCHABLE).bit_count(),
            *oddness(model, hosts),
            -(in_all & ~families.SWITCHABLE & ~never_added).bit_count(),
            (required | disabled).bit_count(),
            disabled.bit_count(),
            model.name,
        )
        ranked.append((rank, model.name, required, disabled))
    settings = (setting((name,), *flags) for _, name, *flags in sorted(ranked))
    return next((each for each in settings if starts_on(hosts, each, nova)), None)


def setting(models: tuple[str, ...], required: int, disabled: int) -> GuestCpu:
    flags = [f"-{name}" for name in names(disabled)] + [f"+{name}" for name in names(required)]
    return GuestCpu("custom", models, tuple(flags))


def starts_on(hosts: Collection[HostCpu], guest: GuestCpu, nova: int) -> bool:
    return all(check_startup(host, guest, nova=nova).verdict is Verdict.clear for host in hosts)


def common_flags(hosts: Collection[HostCpu], nova: int) -> int:
    """The flags that every host is proven to offer, under a name that its libvirt accepts."""
    common = reduce(and_, (v.offered.sure & v.known_flags for host in hosts for v in host.views))
    if nova < HYPERVISOR_COMPARE_SINCE:
        common = reduce(and_, (host.own.sure for host in hosts), common)
    return common


def model_flags(hosts: Collection[HostCpu], model: str) -> tuple[int, int]:
    """The flags that a model has in every catalogue of these hosts, and in any."""
    each = [host.model_flags(model) for host in hosts]
    return reduce(and_, (b.sure for b in each)), reduce(or_, (b.possible for b in each))


def unwanted_flags(hosts: Collection[HostCpu], model: str, common: int) -> int:
    """The flags to disable so that `model` is the same CPU on every host.

    QEMU's blockers count even where libvirt overlooks them: a guest would get such a flag on a
    host that has it, and then could not leave for one that does not.
    """
    opinions = (host.qemu_models.get(model.lower()) for host in hosts)
    blockers = reduce(or_, (opinion.blockers for opinion in opinions if opinion), 0)
    nameable = reduce(and_, (view.known_flags for host in hosts for view in host.views))
    unwanted = (model_flags(hosts, model)[1] | blockers & nameable) & ~common
    # QEMU's EPYC-Rome has xsaves although the map's does not, and Linux takes the flag from
    # that processor because of an erratum.
    return unwanted | XSAVES if model.startswith("EPYC-Rome") else unwanted


def candidates(hosts: Collection[HostCpu]) -> Iterator[Model]:
    """The models that a guest can be given, and that no host's QEMU is known to lack."""
    catalogues = {view.catalogue for host in hosts for view in host.views}
    models: dict[str, Model] = {}
    for catalogue in sorted(catalogues, key=lambda each: each.release or (0, 0)):
        models |= catalogue.models
    for key, model in models.items():
        listed = all(key in host.qemu_models for host in hosts if host.qemu_models)
        if listed and not model.retired and model.name not in qemu.REMOVED:
            yield model


def oddness(model: Model, hosts: Collection[HostCpu]) -> tuple[bool, ...]:
    """Reasons to prefer another model, the weightiest first."""
    vendors = {host.vendor for host in hosts if host.vendor}
    return (
        bool(vendors) and model.vendor not in vendors,
        model.name.startswith(_SMALL_CORES) and not any(_has_small_cores(h) for h in hosts),
        is_versioned(model.name),  # Unknown to libvirt before 10.10.
    )


def _has_small_cores(host: HostCpu) -> bool:
    if host.family_model:
        models = host.views[-1].catalogue.models.values()
        return any(
            host.family_model in m.signatures for m in models if m.name.startswith(_SMALL_CORES)
        )
    return any((each.model or "").startswith(_SMALL_CORES) for each in host.descriptions)
