"""What a guest gets under a CPU setting: its flags, x86-64 level and mitigations."""

from dataclasses import dataclass

from novapool.cpu import families, qemu
from novapool.cpu.catalogue import Catalogues
from novapool.cpu.flags import NOTHING_KNOWN, Bounds, mask, names
from novapool.cpu.guest import GuestCpu
from novapool.cpu.host import HostCpu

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

_HEADLINES = (
    ("AMX", "amx-tile"),
    ("AVX-512", "avx512f"),
    ("AVX-512 VNNI", "avx512vnni"),
    ("AVX2", "avx2"),
    ("AVX", "avx"),
    ("AES-NI", "aes"),
    ("vector AES", "vaes"),
    ("SHA", "sha-ni"),
    ("TSX", "rtm"),
    ("PCID", "pcid"),
    ("1 GiB pages", "pdpe1gb"),
    ("nested virtualisation", "vmx svm"),
)


@dataclass(frozen=True, slots=True)
class Profile:
    features: tuple[str, ...]
    level: int | None
    """The x86-64 level, 1 to 4. 0 for a 32-bit CPU; None if the facts do not tell."""
    mitigations: tuple[str, ...]
    """The guest's flags that control, or declare immunity to, speculative execution attacks."""
    exposed_to: tuple[str, ...]
    """Attacks against which the guest is proven to have no flag."""


def guest_profile(guest: GuestCpu, catalogues: Catalogues, host: HostCpu | None = None) -> Profile:
    """The CPU of a guest whose flavor asks for no traits. The host modes need a `host`."""
    flags = guest_flags(guest, catalogues, host)
    level = x86_level(flags.sure)
    first = catalogues.definition(guest.models[0]) if guest.models else None
    vendor = host.vendor if host else first.vendor if first else None
    return Profile(
        names(flags.sure),
        level if level == x86_level(flags.possible) else None,
        names(flags.sure & families.MITIGATIONS),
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
        flags = host.offered.edited(remove=families.INVTSC) if host else NOTHING_KNOWN
    elif model := catalogues.definition(guest.models[0] if guest.models else "qemu64"):
        flags = host.model_flags(model.name) if host else Bounds(model.features, model.features)
        flags = flags.edited(qemu.always_adds(model.name))
    else:
        flags = NOTHING_KNOWN
    return flags.edited(guest.required, guest.disabled)


def x86_level(flags: int) -> int:
    return next((level for level, needed in enumerate(_LEVELS) if needed & ~flags), len(_LEVELS))


def headlines(flags: int) -> tuple[str, ...]:
    """The capabilities in a set of flags that people know by name."""
    found = [name for name, members in _HEADLINES if flags & mask(members)]
    return (*found, "mitigations") if flags & families.MITIGATIONS else tuple(found)
