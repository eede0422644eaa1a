"""Whether the destination's QEMU can build the machine that a guest runs on."""

import re
from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import NamedTuple

from novapool.base.versions import Version, is_older, parse_version
from novapool.cpu import HostCpu
from novapool.cpu.platform import UNKNOWN_PLATFORM, Platform
from novapool.fleet.features.consoles import Spice
from novapool.fleet.settings import ARM
from novapool.plan.migration.kinds import HostKind
from novapool.plan.migration.reasons import Reason, aspect, blocker, doubt, note

_FAMILIES = {"pc": "pc-i440fx", "q35": "pc-q35", "virt": "virt"}
"""By the alias that stands for the family's newest type."""
_VERSIONED = re.compile(r"(pc-i440fx|pc-q35|virt)-(rhel)?([0-9]{1,3}(?:\.[0-9]{1,3}){1,2})")
_RED_HAT_PACKAGE = re.compile(r"[.+_]el[0-9]")
_OTHER_PACKAGE = re.compile(r"ubuntu|\+ds|\+dfsg|\.fc[0-9]")
# QEMU has one major release a year, and drops a machine type after six years. Red Hat keeps one
# for the next major release of its own.
_LIFETIME, _RED_HAT_LIFETIME = 6, 2
_SETTLE = "`virsh capabilities` on both hosts would settle it"


class MachineType(NamedTuple):
    """What a type's name tells. An alias tells only its family, and Ubuntu's types nothing."""

    family: str | None = None
    is_red_hats: bool | None = None
    version: Version = ()

    @staticmethod
    def of(name: str) -> "MachineType":
        if parts := _VERSIONED.fullmatch(name):
            return MachineType(parts[1], bool(parts[2]), parse_version(parts[3]))
        return MachineType(_FAMILIES.get(name))


class Qemu(NamedTuple):
    """What a host's facts show of its QEMU."""

    version: str | None
    types: frozenset[str]
    is_complete: bool
    """It has no machine type but these."""
    aliases: tuple[tuple[str, str], ...]
    is_red_hats: bool | None
    """Red Hat's builds have only Red Hat's machine types, and no other build has those."""


def qemu_of(kind: HostKind) -> Qemu:
    return _qemu(kind.cpu, kind.qemu)


@lru_cache(maxsize=1 << 14)
def _qemu(cpu: HostCpu | None, version: str | None) -> Qemu:
    platform = cpu.platform if cpu else UNKNOWN_PLATFORM
    shown = sorted(domain.machine for domain in platform.domains if domain.machine)
    types = frozenset((*shown, *(name for m in platform.machines for name in m[:2])))
    by_family = {MachineType.of(name).family: name for name in shown}
    aliases = tuple(
        (alias, name)
        for alias, family in _FAMILIES.items()
        if (name := platform.canonical(alias) or by_family.get(family)) and name != alias
    )
    if types:
        is_red_hats: bool | None = any("rhel" in name for name in types)
    elif _RED_HAT_PACKAGE.search(version or ""):
        is_red_hats = True
    else:
        is_red_hats = False if _OTHER_PACKAGE.search(version or "") else None
    return Qemu(version, types, bool(platform.machines), aliases, is_red_hats)


@aspect(lambda kind: (kind.machine_types, qemu_of(kind)))
def machine_type(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    """A guest keeps the versioned type that the source's QEMU gave it, so the destination's QEMU
    counts, and its setting only as a sign that it has that type."""
    ours, theirs = qemu_of(source), qemu_of(destination)
    for asked in source.machine_types:
        name = dict(ours.aliases).get(asked, asked)
        is_set_there = name == asked and name in destination.machine_types
        if name in _FAMILIES or name not in theirs.types:
            yield from _unlisted(name, ours, theirs, is_set_there or asked in _FAMILIES)


def _unlisted(name: str, ours: Qemu, theirs: Qemu, is_presumed: bool) -> Iterator[Reason]:
    """`is_presumed` says that the destination has the type, unless a fact speaks against it."""
    guest, there = MachineType.of(name), parse_version(theirs.version)
    is_red_hats = ours.is_red_hats if guest.is_red_hats is None else guest.is_red_hats
    what = f"version of the machine type {name}" if name in _FAMILIES else f"machine type {name}"
    if None not in (is_red_hats, theirs.is_red_hats) and is_red_hats != theirs.is_red_hats:
        builds = (
            f"The {'source' if is_red_hats else 'destination'} alone has Red Hat's build of QEMU, "
            "which shares no machine type with other builds"
        )
        if theirs.types and (ours.types or guest.version):
            yield blocker("machine-type", f"{builds}, so the destination lacks the guests' {what}.")
        else:  # A package's version is a mere hint: Oracle's builds have upstream's types.
            yield doubt("machine-type", f"{builds}; {_SETTLE}.")
    elif theirs.is_complete and name not in _FAMILIES:
        yield blocker("machine-type", f"The destination's QEMU has no {what}.")
    elif guest.is_red_hats is False and is_older(there, guest.version):
        yield blocker("machine-type", f"The destination's QEMU {theirs.version} has no {what}.")
    elif _is_out_of_reach(guest, ours, theirs) or not (
        is_presumed or (guest.is_red_hats is False and there)
    ):
        yield doubt("machine-type", f"The destination's QEMU may have no {what}; {_SETTLE}.")


def _is_out_of_reach(guest: MachineType, ours: Qemu, theirs: Qemu) -> bool:
    """Whether the destination's newest type seems older than the guest's, or much newer."""
    shown = (MachineType.of(name) for name in theirs.types)
    newest = max((each.version for each in shown if each.family == guest.family), default=())
    if guest.is_red_hats:
        version, lifetime = guest.version, _RED_HAT_LIFETIME
    elif guest.version:
        version, lifetime = guest.version, _LIFETIME
        newest = parse_version(theirs.version) or newest
    else:  # An alias stood for a type of the source's own version. Nova refuses an older QEMU.
        version, lifetime = parse_version(ours.version), _LIFETIME
        newest = max(parse_version(theirs.version), version)
    return bool(version and newest) and (
        is_older(newest, version) or newest[0] - version[0] >= lifetime
    )


def _platform(kind: HostKind) -> Platform:
    return kind.cpu.platform if kind.cpu else UNKNOWN_PLATFORM


@aspect(lambda kind: _platform(kind).emulator)
def emulator(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    """Nova sends a guest's XML on with the path of the source's QEMU in it."""
    ours, theirs = _platform(source).emulator, _platform(destination).emulator
    if ours and theirs and ours != theirs:
        yield doubt(
            "emulator",
            f"Guests name their QEMU as {ours}, and the destination's is {theirs}; `ls {ours}` "
            "beside its libvirt shows whether it has both.",
        )


def _loaders(kind: HostKind) -> frozenset[str]:
    return _platform(kind).values("os/loader", kind.virt_type) or frozenset()


@aspect(lambda kind: (_loaders(kind), kind.cpu and kind.cpu.arch))
def firmware(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    """A UEFI guest names its firmware by path. On Arm, Nova boots every guest through UEFI."""
    ours, theirs = _loaders(source), _loaders(destination)
    if ours and theirs and ours.isdisjoint(theirs):
        is_arm, path = source.cpu and source.cpu.arch == ARM, min(ours)
        yield (doubt if is_arm else note)(
            "firmware",
            f"UEFI guests name a firmware file such as {path}, and the destination's libvirt "
            f"lists none of the source's. They move only if `ls {path}` finds it there.",
        )


def _uses_spice(kind: HostKind) -> bool:
    return any(isinstance(feature, Spice) and feature.enabled for feature in kind.features)


def _lacks_spice(kind: HostKind) -> Hashable:
    offered = _platform(kind).values("devices/graphics/type", kind.virt_type)
    return offered is not None and "spice" not in offered


@aspect(_uses_spice, _lacks_spice)
def spice(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    if _uses_spice(source) and _lacks_spice(destination):
        yield blocker("spice", "Guests have a SPICE console, and the destination's QEMU has none.")
