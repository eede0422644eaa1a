"""Known faults of kernels, QEMU and libvirt, which break a move that every comparison allows."""

from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import NamedTuple

from novapool.base.versions import Version, is_older, parse_version
from novapool.cpu import GuestCpu, HostCpu, known_hazards
from novapool.cpu.flags import PDCM, mask
from novapool.cpu.migration import destination_facts, source_facts
from novapool.cpu.profile import guest_flags
from novapool.plan.migration.kinds import HostKind
from novapool.plan.migration.machines import MachineType, qemu_of
from novapool.plan.migration.reasons import Reason, aspect, doubt, note

_UNCONFIRMED = "The source's kernel is not given; `uname -r` shows it."


def kernel_series(kind: HostKind) -> str:
    return _series(kind.kernel)


@lru_cache(maxsize=1024)
def _series(kernel: str | None) -> str:
    return ".".join(map(str, parse_version(kernel)[:2]))


def _exposure(kind: HostKind) -> Hashable:
    guests = kind.cpu and frozenset(source_facts(kind.cpu, guest) for guest in kind.guests)
    return guests, kind.virt_type, kernel_series(kind)


@aspect(_exposure, lambda kind: (kind.cpu and destination_facts(kind.cpu), kernel_series(kind)))
def cpu_hazards(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    """Known ways in which a migration that nothing blocks can still go wrong."""
    if not (source.cpu and destination.cpu and source.virt_type == "kvm"):
        return
    for guest in source.guests:
        for hazard in known_hazards(
            source.cpu,
            destination.cpu,
            guest,
            source_kernel=source.kernel,
            destination_kernel=destination.kernel,
        ):
            caveat = "" if hazard.confirmed else f" {_UNCONFIRMED}"
            yield note(hazard.id, f"{hazard.message}{caveat} (See {hazard.source}.)")


@aspect(kernel_series)
def kernel_skew(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    ours, theirs = kernel_series(source), kernel_series(destination)
    if ours and theirs and ours != theirs:
        yield note(
            "kernel-skew",
            f"The hosts run Linux {ours} and {theirs}. KVM's saved state can differ between "
            "kernels in ways that no CPU flag shows, so move one guest first and check it.",
        )


# QEMU gives a guest with a model this many bits, whatever the host has. Red Hat's builds give it
# the host's, up to the second number.
_MODEL_BITS, _RED_HAT_BITS = 40, 48


def _host_bits(kind: HostKind) -> int | None:
    return kind.cpu.platform.address_bits if kind.cpu and kind.cpu.is_x86 else None


def _guest_bits(kind: HostKind) -> int:
    """The width of the physical addresses that a host's guests can be using."""
    host = _host_bits(kind) or _MODEL_BITS
    if kind.virt_type != "kvm":
        return 0
    passes = any(guest.mode == "host-passthrough" for guest in kind.guests)
    if passes or any(name.endswith("-hpb") for name in kind.machine_types):
        return host
    return min(host, _RED_HAT_BITS if qemu_of(kind).is_red_hats else _MODEL_BITS)


@aspect(_guest_bits, _host_bits)
def address_width(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    ours, theirs = _guest_bits(source), _host_bits(destination)
    if theirs and theirs < ours:
        yield note(
            "address-bits",
            f"Guests use {ours} bits of physical address, and the destination's CPU has {theirs}. "
            "Nothing compares them, so a guest with memory or a device up there can crash after "
            f"the move. Give flavors hw:maxphysaddr_mode=emulate and hw:maxphysaddr_bits={theirs}, "
            "which needs 2024.1, or keep these hosts apart.",
        )


class _Withheld(NamedTuple):
    """A flag that some releases of QEMU keep from an arriving guest, though the host offers it."""

    flag: str
    first: tuple[Version, ...]
    last: tuple[Version, ...]
    """The first and the last such release of each series."""
    commit: str

    def by(self, qemu: str | None) -> bool:
        version = parse_version(qemu)
        return bool(version) and any(
            not is_older(version, first) and not is_older(last, version)
            for first, last in zip(self.first, self.last, strict=True)
        )


_LAST = (10, 0, 5), (10, 1, 1)
_PDCM = _Withheld("pdcm", ((10, 0, 4), (10, 1, 0)), _LAST, "e68ec2980901")
_ON_AMD = _Withheld("arch-capabilities", ((10, 0, 3), (10, 1, 0)), _LAST, "d3a24134e37d")


@lru_cache(maxsize=1 << 14)
def _at_stake(
    cpu: HostCpu | None, guests: tuple[GuestCpu, ...], qemu: str | None
) -> tuple[_Withheld, ...]:
    flags = 0
    for guest in guests:
        has = guest_flags(guest, cpu.catalogues, cpu).sure if cpu else guest.required
        # Passthrough turns on the virtual PMU, and with that QEMU keeps pdcm.
        flags |= has & ~PDCM if guest.mode == "host-passthrough" else has
    # A guest that has started under such a QEMU never got the second flag.
    on_amd = cpu and cpu.vendor == "AMD" and not _ON_AMD.by(qemu)
    faults = (_PDCM, _ON_AMD) if on_amd else (_PDCM,)
    return tuple(fault for fault in faults if flags & mask(fault.flag))


def _carried(kind: HostKind) -> tuple[_Withheld, ...]:
    return _at_stake(kind.cpu, kind.guests, kind.qemu) if kind.virt_type == "kvm" else ()


@aspect(_carried, lambda kind: kind.qemu)
def withheld_flags(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    for fault in _carried(source):
        if fault.by(destination.qemu):
            yield doubt(
                fault.flag,
                f"QEMU {destination.qemu} keeps {fault.flag} from a guest that arrives, and "
                "libvirt then refuses it, unless the build has the fix of 10.0.6 and 10.1.2. "
                f"`virsh dumpxml --migratable` shows whether a guest has the flag. Update QEMU, or "
                f"add -{fault.flag} and hard-reboot the guests. (See QEMU commit {fault.commit}.)",
            )


_USO_KERNEL, _USO_QEMU = (6, 2), (8, 2)


def _offers_uso(kind: HostKind) -> bool:
    qemu, types = parse_version(kind.qemu), map(MachineType.of, kind.machine_types)
    if qemu < _USO_QEMU or parse_version(kind.kernel) < _USO_KERNEL:
        return False
    return any(each.is_red_hats or not is_older(each.version, _USO_QEMU) for each in types)


def _lacks_uso(kind: HostKind) -> bool:
    return is_older(parse_version(kind.kernel), _USO_KERNEL)


@aspect(_offers_uso, _lacks_uso)
def segmentation_offload(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    """QEMU offers a guest's ports whatever the host's tap devices can do."""
    if _offers_uso(source) and _lacks_uso(destination):
        yield doubt(
            "virtio-uso",
            "Guests' virtio ports get UDP segmentation offload from Linux 6.2 and QEMU 8.2, and "
            "the destination's older kernel may lack it. QEMU then refuses a guest that uses it, "
            "as `ethtool -k` in the guest shows under tx-udp-segmentation. Update that kernel.",
        )


_REPORTS_HT, _IGNORES_HT = (10, 0), (11, 10)


def _hides_ht(kind: HostKind) -> bool:
    is_x86 = not kind.cpu or kind.cpu.is_x86
    return is_x86 and is_older(parse_version(kind.qemu), _REPORTS_HT)


def _trips_on_ht(kind: HostKind) -> bool:
    libvirt = parse_version(kind.libvirt)
    return parse_version(kind.qemu) >= _REPORTS_HT and is_older(libvirt, _IGNORES_HT)


@aspect(_hides_ht, _trips_on_ht)
def extra_ht(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    """Only a note, since Nova gives a guest nothing but sockets unless it is asked or pins it."""
    if _hides_ht(source) and _trips_on_ht(destination):
        yield note(
            "extra-ht",
            "QEMU 10 reports the flag ht, which the source's QEMU does not. Unless the fix is "
            "backported, libvirt before 11.10 then refuses a guest that has several cores or "
            "threads to a socket. Update the destination's libvirt first. (See RHEL-104216.)",
        )
