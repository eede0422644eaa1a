"""The CPU settings of nova.conf, and the faults in them that show without a host."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from novapool.cpu.catalogue import Catalogues, CpuModel
from novapool.cpu.flags import INVTSC, SWITCHABLE, mask, names, vmx_details


@dataclass(frozen=True, slots=True)
class GuestCpu:
    """`cpu_mode`, `cpu_models` and `cpu_model_extra_flags`, as users write them."""

    mode: str
    """host-model, host-passthrough or custom. Nova's `none` is understood too."""
    models: tuple[str, ...] = ()
    extra_flags: tuple[str, ...] = ()

    def __str__(self) -> str:
        return " ".join([",".join(self.models) or self.mode, *self.extra_flags])

    @property
    def required(self) -> int:
        return _signed(self.extra_flags)[0]

    @property
    def disabled(self) -> int:
        return _signed(self.extra_flags)[1]

    def readings(self) -> tuple[tuple[int, int], ...]:
        """Required and disabled flags. Given `+x` and `-x` Nova keeps either, so there are two."""
        required, disabled = _signed(self.extra_flags)
        if required & disabled:
            return (required, disabled & ~required), (required & ~disabled, disabled)
        return ((required, disabled),)


@lru_cache(maxsize=1024)
def _signed(flags: tuple[str, ...]) -> tuple[int, int]:
    return (
        mask(flag_name(flag) for flag in flags if not flag.startswith("-")),
        mask(flag_name(flag) for flag in flags if flag.startswith("-")),
    )


def flag_name(flag: str) -> str:
    """An extra flag without its sign, the way Nova takes it off."""
    return flag.lower().lstrip("-" if flag.startswith("-") else "+")


class RejectedFlag(NamedTuple):
    written: str
    suggestion: str | None
    """With the sign that the flag was written with."""


def rejected_flags(guest: GuestCpu, catalogues: Catalogues) -> list[RejectedFlag]:
    """Extra flags that libvirt has no such name for.

    Start-up can miss one, outside `custom` or if it only disables. Guests then fail to boot.
    """
    rejected = []
    for flag in guest.extra_flags:
        if not catalogues.knows_flag(flag):
            meant = catalogues.suggest_flag(flag)
            sign = flag[0] if flag.startswith(("+", "-")) else ""
            rejected.append(RejectedFlag(flag, meant and sign + meant))
    return rejected


def conflicting_flags(guest: GuestCpu) -> tuple[str, ...]:
    """Flags given both as `+x` and as `-x`. Nova keeps either, and not always the same one."""
    return names(guest.required & guest.disabled)


def unmigratable_flags(guest: GuestCpu) -> tuple[str, ...]:
    """Extra flags that rule out live migration to any host."""
    return names(guest.required & INVTSC)


def arm_fault(guest: GuestCpu, virt_type: str, catalogues: Catalogues) -> str | None:
    """Why no guest boots with this CPU on an aarch64 host."""
    if foreign := [name for name in guest.models if catalogues.canonical_model(name)]:
        return f"{foreign[0]} is an x86 model"
    if virt_type == "kvm" and (named := [m for m in guest.models if m not in ("max", "host")]):
        return f"QEMU can only emulate {named[0]}, as KVM gives a guest the host's own core"
    if guest.mode == "host-model":
        return "libvirt has no host-model there"
    if guest.mode == "host-passthrough" and virt_type != "kvm":
        return "host-passthrough needs KVM"
    if foreign := [flag for flag in guest.extra_flags if catalogues.knows_flag(flag)]:
        return f"{flag_name(foreign[0])} is an x86 flag"
    return None


def shadowed_models(guest: GuestCpu, catalogues: Catalogues) -> list[tuple[str, str]]:
    """Pairs of a model and a later, poorer one that no flavor can select because of it."""
    return [
        (first.name, later.name)
        for first, later in combinations(_known(guest.models, catalogues), 2)
        if _core(first) != _core(later) and not _core(later) & ~_core(first)
    ]


def poorest_first(models: Iterable[str], catalogues: Catalogues) -> tuple[str, ...]:
    """The known models in the order that Nova expects, which it does not check."""
    ordered = sorted(_known(models, catalogues), key=lambda model: _core(model).bit_count())
    return tuple(model.name for model in ordered)


def foreign_models(guest: GuestCpu, vendor: str | None, catalogues: Catalogues) -> tuple[str, ...]:
    """Models of another vendor than the host's. Nova sends no vendor, so they can pass."""
    known = _known(guest.models, catalogues)
    return tuple(m.name for m in known if vendor and m.vendor and m.vendor != vendor)


def respelt(guest: GuestCpu, catalogues: Catalogues) -> GuestCpu:
    """The setting with misspelt names corrected, and those that resemble nothing left out."""
    models = (
        catalogues.canonical_model(name) or next(iter(catalogues.suggest_models(name)), None)
        for name in guest.models
    )
    meant = dict(rejected_flags(guest, catalogues))
    flags = filter(None, (meant.get(flag, flag) for flag in guest.extra_flags))
    by_name = {flag_name(flag): flag for flag in flags}
    return GuestCpu(guest.mode, tuple(dict.fromkeys(filter(None, models))), tuple(by_name.values()))


def _known(models: Iterable[str], catalogues: Catalogues) -> list[CpuModel]:
    return [model for name in models if (model := catalogues.definition(name))]


def _core(model: CpuModel) -> int:
    """A model's flags without those that say nothing of its generation."""
    return model.features & ~SWITCHABLE & ~vmx_details(model.features)
