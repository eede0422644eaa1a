"""Sets of CPU flags as integers, and the families of x86 flags that the rules treat alike.

A flag gets its bit when this process first meets its name, so flags that no catalogue knows
compare like any other. Masks mean nothing to another process: store names instead.
A negative mask is an open set: `~mask("avx")` is every flag but avx, met yet or not.
"""

import re
import threading
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from novapool.base.data import intersection, positions, union

EVERY_FLAG = -1

_bits: dict[str, int] = {}
_names: list[str] = []
_lock = threading.Lock()


def mask(flags: str | Iterable[str]) -> int:
    """The set of these flags, given as names or as one space-separated string."""
    result = 0
    for name in flags.split() if isinstance(flags, str) else flags:
        result |= _bits.get(name) or _register(name)
    return result


def names(flags: int) -> tuple[str, ...]:
    """The sorted names in a set. Of an open set, those that have been met."""
    return _sorted_names(flags & (1 << len(_names)) - 1)


@lru_cache(maxsize=4096)
def _sorted_names(flags: int) -> tuple[str, ...]:
    return tuple(sorted(_names[position] for position in positions(flags)))


def vmx_details(flags: int) -> int:
    """The `vmx-*` members of a set: capabilities of nested VMX, about seventy on any Xeon."""
    return mask(name for name in names(flags) if name.startswith("vmx-"))


def listing(flags: Iterable[str]) -> str:
    """Flags for a sentence: a few by name, and more by family, cut short."""
    return _listing(frozenset(flags))


def _register(name: str) -> int:
    with _lock:
        if name not in _bits:
            _names.append(name)
            _bits[name] = 1 << (len(_names) - 1)
        return _bits[name]


class Bounds(NamedTuple):
    """What is known of a set of flags: it holds all of `sure` and nothing outside `possible`."""

    sure: int
    possible: int

    def edited(self, add: int = 0, remove: int = 0) -> "Bounds":
        return Bounds((self.sure | add) & ~remove, (self.possible | add) & ~remove)


NOTHING_KNOWN = Bounds(0, EVERY_FLAG)


def either(candidates: Iterable[Bounds]) -> Bounds:
    """What is known of a set that is one of these."""
    sure, possible = zip(*candidates, strict=True)
    return Bounds(intersection(sure), union(possible))


# Every x86-64 processor has these.
X86_64 = mask(
    "fpu de pse tsc msr pae mce cx8 apic sep mtrr pge mca cmov pat pse36 clflush mmx fxsr "
    "sse sse2 syscall nx lm"
)

TSX = mask("hle rtm")

# The bits of the IA32_ARCH_CAPABILITIES register. They are not in CPUID.
ARCH_CAPABILITIES = mask(
    "rdctl-no ibrs-all rsba skip-l1dfl-vmentry ssb-no mds-no pschange-mc-no tsx-ctrl taa-no "
    "sbdr-ssdp-no fbsdp-no psdp-no fb-clear bhi-no pbrsb-no gds-no rfds-no rfds-clear its-no"
)

# Nested virtualisation on AMD.
SVM = mask(
    "svm npt lbrv svm-lock nrip-save tsc-scale vmcb-clean flushbyasid decodeassists "
    "pause-filter pfthreshold avic v-vmsave-vmload vgif gmet vnmi svme-addr-chk"
)

# The controls that a guest kernel uses against speculative-execution attacks.
INTEL_MITIGATIONS = mask(
    "spec-ctrl stibp ssbd md-clear flush-l1d arch-capabilities "
    "intel-psfd ipred-ctrl rrsba-ctrl bhi-ctrl"
)
AMD_MITIGATIONS = mask(
    "ibpb ibrs amd-stibp stibp-always-on amd-ssbd virt-ssbd amd-no-ssb amd-psfd auto-ibrs "
    "sbpb ibpb-brtype srso-no srso-user-kernel-no verw-clear tsa-sq-no tsa-l1-no "
    "lfence-always-serializing"
)
MITIGATIONS = INTEL_MITIGATIONS | AMD_MITIGATIONS | ARCH_CAPABILITIES

# Power, thermal, tracing and platform features that KVM gives to no guest of a named model.
HOST_ONLY = mask(
    "acpi dca ds_cpl est monitor pbe smx tm tm2 xtpr ht cmt mbm_total mbm_local osxsave ospke "
    "pconfig extapic skinit wdt lwp ibs tce nodeid_msr perfctr_nb"
)

# libvirt leaves these out of the expanded host CPU, which is what Nova stores as cpu_info.
NOT_IN_CPU_INFO = mask("ht cmt mbm_total mbm_local osxsave ospke cmp_legacy")

# Taken out of existing models by later libvirt releases.
DROPPED_FROM_MODELS = mask("mpx monitor intel-pt")

PDCM = mask("pdcm")
INVTSC = mask("invtsc")
XSAVES = mask("xsaves")
HYPERVISOR = mask("hypervisor")

# Flags that microcode, a kernel option or an older hypervisor takes from a processor. A model
# without some of these is still that model; without any other flag it is the wrong generation.
SWITCHABLE = (
    TSX
    | MITIGATIONS
    | SVM
    | DROPPED_FROM_MODELS
    | mask("tsx-ldtrk xsaves xsaveopt arat rdtscp vme umip pku la57 clzero xsaveerptr wbnoinvd")
    | mask("pcid pdpe1gb core-capability split-lock-detect")
)


class Family(NamedTuple):
    """Flags that people know by one name."""

    name: str
    heads: str
    """With any of these flags, the family as such is there."""
    members: str = ""
    """A pattern for the flags that come with it."""


FAMILIES = (
    Family("AMX", "amx-tile", "amx-.*|xfd"),
    Family("AVX-512", "avx512f", "avx512.*"),
    Family("AVX-512 VNNI", "avx512vnni"),
    Family("AVX2", "avx2"),
    Family("AVX", "avx"),
    Family("AES-NI", "aes"),
    Family("vector AES", "vaes"),
    Family("SHA", "sha-ni"),
    Family("TSX", "rtm", "hle|tsx-.*"),
    Family("PCID", "pcid", "invpcid"),
    Family("1 GiB pages", "pdpe1gb"),
    Family("nested virtualisation", "vmx svm", "|".join(["vmx-.*", *names(SVM)])),
)
_FEW_FLAGS, _MOST_ITEMS = 3, 5


@lru_cache(maxsize=1 << 14)
def _listing(flags: frozenset[str]) -> str:
    if len(flags) <= _FEW_FLAGS:
        return ", ".join(sorted(flags, key=lambda name: (name.startswith("vmx-"), name)))
    rest, items = set(flags), list[str]()

    def take(name: str, members: set[str]) -> None:
        items.append(name)
        rest.difference_update(members)

    for family in FAMILIES:
        members = set(filter(re.compile(family.members).fullmatch, rest))
        if heads := rest.intersection(family.heads.split()):
            take(family.name, heads | members)
        elif len(members) > 2:
            take(f"parts of {family.name}", members)
    defences = rest.intersection(names(MITIGATIONS))
    if len(defences) > _FEW_FLAGS and len(items) + len(rest) > _MOST_ITEMS + 1:
        take(f"{len(defences)} mitigation flags", defences)
    shown = max(len(items), _MOST_ITEMS)
    items += sorted(rest)
    if len(items) <= shown + 1:
        return ", ".join(items)
    return f"{', '.join(items[:shown])} and {len(items) - shown} more flags"
