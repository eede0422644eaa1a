"""What a CPU setting gives: a guest's flags, level and mitigations, and Nova's CPU traits."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from novapool.base.data import union
from novapool.cpu.catalogue import Catalogues, qemu_always_adds
from novapool.cpu.flags import FAMILIES, INVTSC, MITIGATIONS, NOTHING_KNOWN, Bounds, mask, names
from novapool.cpu.guest import GuestCpu
from novapool.cpu.host import HostCpu
from novapool.cpu.startup import NEWEST_NOVA

# What each level of the x86-64 psABI adds to the one before.
_LEVELS = (
    mask("lm cmov cx8 fpu fxsr mmx syscall sse sse2"),
    mask("cx16 lahf_lm popcnt pni sse4.1 sse4.2 ssse3"),
    mask("avx avx2 bmi1 bmi2 f16c fma abm movbe xsave"),
    mask("avx512f avx512bw avx512cd avx512dq avx512vl"),
)

# The flags with which a guest kernel can defend itself: any one of each set will do.
_DEFENCES = {
    "Spectre v2": mask("spec-ctrl ibpb ibrs"),
    "Speculative Store Bypass": mask("ssbd amd-ssbd virt-ssbd amd-no-ssb ssb-no"),
    "MDS": mask("md-clear mds-no"),
}
_INTEL_ONLY = ("MDS",)


@dataclass(frozen=True, slots=True)
class GuestProfile:
    features: tuple[str, ...]
    level: int | None
    """The x86-64 level, 1 to 4. 0 for a 32-bit CPU; None if the facts do not tell."""
    mitigations: tuple[str, ...]
    """The guest's flags that control, or declare immunity to, speculative execution attacks."""
    exposed_to: tuple[str, ...]
    """Attacks against which the guest is proven to have no flag."""


def guest_profile(
    guest: GuestCpu, catalogues: Catalogues, host: HostCpu | None = None
) -> GuestProfile:
    """The CPU of a guest whose flavor asks for no traits. The host modes need a `host`."""
    flags = guest_flags(guest, catalogues, host)
    level = x86_level(flags.sure)
    first = catalogues.definition(guest.models[0]) if guest.models else None
    vendor = host.vendor if host else first.vendor if first else None
    return GuestProfile(
        names(flags.sure),
        level if level == x86_level(flags.possible) else None,
        names(flags.sure & MITIGATIONS),
        exposures(flags.possible, vendor),
    )


def exposures(flags: int, vendor: str | None) -> tuple[str, ...]:
    """The attacks on this vendor's CPUs against which these flags hold no defence."""
    return tuple(
        attack
        for attack, defences in _DEFENCES.items()
        if not flags & defences and (attack not in _INTEL_ONLY or vendor in (None, "Intel"))
    )


def guest_flags(guest: GuestCpu, catalogues: Catalogues, host: HostCpu | None = None) -> Bounds:
    if host and not host.is_x86:
        return NOTHING_KNOWN
    if guest.mode in ("host-model", "host-passthrough"):
        flags = host.offered.edited(remove=INVTSC) if host else NOTHING_KNOWN
    elif model := catalogues.definition(guest.models[0] if guest.models else "qemu64"):
        flags = host.model_flags(model.name) if host else Bounds(model.features, model.features)
        flags = flags.edited(qemu_always_adds(model.name))
    else:
        flags = NOTHING_KNOWN
    return flags.edited(guest.required, guest.disabled)


def x86_level(flags: int) -> int:
    return next((level for level, needed in enumerate(_LEVELS) if needed & ~flags), len(_LEVELS))


def headlines(flags: int) -> tuple[str, ...]:
    """The capabilities in a set of flags that people know by name."""
    found = [family.name for family in FAMILIES if flags & mask(family.heads)]
    return (*found, "mitigations") if flags & MITIGATIONS else tuple(found)


# `sse3` is in Nova's table, but libvirt calls that flag `pni`, so no CPU or model matches it.
_REGULAR_TRAITS = (
    "3dnow abm amx-bf16 amx-int8 amx-tile avx avx2 avx512bw avx512cd avx512dq avx512er avx512f "
    "avx512pf avx512vl avx512vnni avx512vbmi avx512ifma avx512vbmi2 avx512bitalg avx512-vpopcntdq "
    "bmi2 f16c fma4 mmx mpx sse sse2 sse3 sse4.1 sse4.2 sse4a ssse3 svm tbm vmx xop"
)
_IRREGULAR_TRAITS = {
    "AESNI": "aes",
    "BMI": "bmi1",
    "FMA3": "fma",
    "CLMUL": "pclmuldq",
    "SHA": "sha-ni",
    "AVX512VAES": "vaes",
    "AVX512GFNI": "gfni",
    "AVX512VPCLMULQDQ": "vpclmulqdq",
    "AMD_SVM": "svm",
    "INTEL_VMX": "vmx",
}
_TRAITS = {re.sub(r"[-.]", "", flag.upper()): flag for flag in _REGULAR_TRAITS.split()}
_FLAG_OF_TRAIT = {f"HW_CPU_X86_{t}": flag for t, flag in (_TRAITS | _IRREGULAR_TRAITS).items()}
_AMX_SINCE = 33


class Traits(NamedTuple):
    reported: tuple[str, ...]
    unknown: tuple[str, ...]
    """Traits that the host may report; its facts are too thin to tell."""


def trait_flags(nova: int = NEWEST_NOVA) -> dict[str, str]:
    """The flag behind each CPU trait that this Nova release knows."""
    return {t: flag for t, flag in _FLAG_OF_TRAIT.items() if nova >= _AMX_SINCE or "AMX" not in t}


def reported_traits(host: HostCpu, guest: GuestCpu, *, nova: int = NEWEST_NOVA) -> Traits:
    """The CPU traits that nova-compute gives Placement for this host.

    Nova counts every extra flag, even one that is disabled.
    """
    if not host.is_x86:
        return Traits((), ())
    if guest.mode in ("host-model", "host-passthrough"):
        flags = Bounds(host.own.sure, host.own.possible & host.views[-1].known_flags)
    else:
        models = [host.model_flags(name) for name in guest.models or ("qemu64",)]
        flags = Bounds(union(m.sure for m in models), union(m.possible for m in models))
    return _traits(flags.edited(guest.required | guest.disabled), nova)


@lru_cache(maxsize=4096)
def _traits(flags: Bounds, nova: int) -> Traits:
    table = sorted(trait_flags(nova).items())
    return Traits(
        tuple(trait for trait, flag in table if mask(flag) & flags.sure),
        tuple(trait for trait, flag in table if mask(flag) & flags.possible & ~flags.sure),
    )


def model_for_traits(
    guest: GuestCpu,
    traits: Iterable[str],
    catalogues: Catalogues,
    *,
    nova: int = NEWEST_NOVA,
    host: HostCpu | None = None,
) -> str | None:
    """The model that a guest gets when its flavor requires `traits`. None: its boot fails.

    Extra flags play no part, and neither do traits that are not CPU flags. Models are read with
    the catalogue of `host`, or else the newest.
    """
    table = trait_flags(nova)
    wanted = mask(table[trait] for trait in traits if trait in table)
    for name in guest.models:
        model = catalogues.definition(name, host.views[-1].catalogue if host else None)
        if model and not wanted & ~model.features:
            return model.name
    return None
