"""Nova's HW_CPU_X86_* traits: which a host reports, and which model a flavor's traits select."""

from collections.abc import Iterable
from dataclasses import dataclass

from novapool.cpu.catalogue import Catalogues
from novapool.cpu.flags import Bounds, mask
from novapool.cpu.guest import GuestCpu
from novapool.cpu.host import HostCpu
from novapool.cpu.startup import NEWEST_NOVA

_PREFIX = "HW_CPU_X86_"
# `sse3` is in Nova's table, but libvirt calls that flag `pni`, so no CPU or model matches it.
_REGULAR = (
    "3dnow abm amx-bf16 amx-int8 amx-tile avx avx2 avx512bw avx512cd avx512dq avx512er avx512f "
    "avx512pf avx512vl avx512vnni avx512vbmi avx512ifma avx512vbmi2 avx512bitalg avx512-vpopcntdq "
    "bmi2 f16c fma4 mmx mpx sse sse2 sse3 sse4.1 sse4.2 sse4a ssse3 svm tbm vmx xop"
)
_IRREGULAR = {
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
_FLAG_OF = {
    _PREFIX + trait: flag
    for trait, flag in (
        *((flag.upper().replace("-", "").replace(".", ""), flag) for flag in _REGULAR.split()),
        *_IRREGULAR.items(),
    )
}
_AMX_SINCE = 33


@dataclass(frozen=True, slots=True)
class Traits:
    reported: tuple[str, ...]
    unknown: tuple[str, ...]
    """Traits that the host may report; its facts are too thin to tell."""


def trait_flags(nova: int = NEWEST_NOVA) -> dict[str, str]:
    """The flag behind each CPU trait that this Nova release knows."""
    return {t: flag for t, flag in _FLAG_OF.items() if nova >= _AMX_SINCE or "AMX" not in t}


def reported_traits(host: HostCpu, guest: GuestCpu, *, nova: int = NEWEST_NOVA) -> Traits:
    """The CPU traits that nova-compute gives Placement for this host.

    Nova counts every extra flag, even one that is disabled.
    """
    if not host.is_x86:
        return Traits((), ())
    if guest.mode in ("host-model", "host-passthrough"):
        flags = Bounds(host.own.sure, host.own.possible & host.views[-1].known_flags)
    else:
        sure = possible = 0
        for name in guest.models or ("qemu64",):
            model = host.model_flags(name)
            sure, possible = sure | model.sure, possible | model.possible
        flags = Bounds(sure, possible)
    flags = flags.edited(guest.required | guest.disabled)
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
