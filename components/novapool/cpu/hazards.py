"""Known ways in which a migration goes wrong although the flags allow it."""

import re
from dataclasses import dataclass

from novapool.cpu.flags import mask
from novapool.cpu.guest import GuestCpu
from novapool.cpu.host import HostCpu
from novapool.cpu.profile import guest_flags

_PKU = mask("pku")
_XSAVES = mask("xsaves")
_PKRU_FIXED_IN = (5, 17)
_ZEN_1_AND_2 = 23


@dataclass(frozen=True, slots=True)
class Hazard:
    id: str
    message: str
    source: str
    """Where it is documented."""
    confirmed: bool = True
    """False if it depends on a kernel version that was not given."""


def known_hazards(
    source: HostCpu,
    destination: HostCpu,
    guest: GuestCpu,
    *,
    source_kernel: str | None = None,
    destination_kernel: str | None = None,
) -> tuple[Hazard, ...]:
    """Hazards on one path. None of them is a proven blocker, and the list is not complete."""
    if not (source.is_x86 and destination.is_x86):
        return ()
    flags = guest_flags(guest, source.catalogues, source).sure
    found = []
    if _has(source, _PKU) and not flags & _PKU:
        found += _pkru(destination, _release(source_kernel), _release(destination_kernel))
    if source.vendor and destination.vendor and source.vendor != destination.vendor:
        found.append(
            Hazard(
                "cross-vendor",
                f"A guest that booted on {source.vendor} keeps the mitigations and system call "
                f"instructions that it chose for that vendor, and may crash on "
                f"{destination.vendor}. Keep each vendor in a pool or zone of its own.",
                "libvirt's cpu-baseline, which refuses to mix vendors",
            )
        )
    zen = destination.family_model and destination.family_model[0] == _ZEN_1_AND_2
    if zen and flags & _XSAVES and destination.offered.sure & _XSAVES:
        found.append(
            Hazard(
                "zen-xsaves",
                "Guests have xsaves, which newer kernels turn off on AMD Zen 1 and 2, so they "
                "could not return to this host once it is patched. Add -xsaves and hard-reboot "
                "them first.",
                "AMD erratum 1386; fix_erratum_1386 in Linux's arch/x86/kernel/cpu/amd.c",
            )
        )
    return tuple(found)


def source_facts(source: HostCpu, guest: GuestCpu) -> tuple[object, ...]:
    """All that `known_hazards` reads of a source and its guest, to tell which are alike."""
    flags = guest_flags(guest, source.catalogues, source).sure
    return source.is_x86, source.vendor, _has(source, _PKU), flags & (_PKU | _XSAVES)


def _pkru(
    destination: HostCpu, source_kernel: tuple[int, ...] | None, to_kernel: tuple[int, ...] | None
) -> list[Hazard]:
    if source_kernel and source_kernel >= _PKRU_FIXED_IN:
        return []
    leak = (
        "Before Linux 5.17, unless the fix is backported, the source's PKRU state leaks into "
        "guests whose CPU has no pku"
    )
    if not destination.offered.possible & _PKU:
        message = f"{leak}. The destination has no pku, so they can fault there or lose data."
        return [Hazard("pkru-leak", message, "Linux commit ad856280ddea", bool(source_kernel))]
    if source_kernel and to_kernel and to_kernel >= _PKRU_FIXED_IN:
        message = (
            f"{leak}. The destination's newer kernel may refuse that state, and they then spin "
            "at 100% or lose data. Move one guest first and check it."
        )
        sources = "Linux commits ad856280ddea and 8647c52e9504; pve-kernel commit 1559d22f3510"
        return [Hazard("pkru-kernel-skew", message, sources)]
    return []


def _has(host: HostCpu, flag: int) -> bool:
    return bool((host.own.sure | host.offered.sure) & flag)


def _release(kernel: str | None) -> tuple[int, ...] | None:
    match = re.match(r"v?([0-9]{1,3})\.([0-9]{1,3})", kernel or "")
    return (int(match[1]), int(match[2])) if match else None
