"""The aspects of a migration. Each is one independent test, with the facts that it reads."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

from novapool.base.versions import is_older, parse_version
from novapool.cpu import (
    CpuInputError,
    Description,
    Fit,
    Format,
    GuestCpu,
    HostCpu,
    Verdict,
    guest_fits,
    identify,
    known_hazards,
    nova_precheck,
)
from novapool.cpu.compare import DOMCAPABILITIES
from novapool.cpu.flags import DROPPED_FROM_MODELS, EVERY_FLAG
from novapool.cpu.migration import source_facts
from novapool.fleet.features import FEATURES
from novapool.plan.migration.kinds import HostKind, Storage


class Reason(NamedTuple):
    verdict: Verdict
    """`blocked` for a proven blocker, `unknown` for an open question, `clear` for a note."""
    kind: str
    message: str
    missing: tuple[str, ...] = ()
    """The CPU flags that the destination is proven to lack."""
    command: str | None = None
    """What to run to settle an open question."""


def blocker(kind: str, message: str, missing: tuple[str, ...] = ()) -> Reason:
    return Reason(Verdict.blocked, kind, message, missing)


def doubt(kind: str, message: str) -> Reason:
    """An open question. Its command is the first text in backticks in its message."""
    quoted = re.search(r"`([^`]+)`", message)
    return Reason(Verdict.unknown, kind, message, command=quoted[1] if quoted else None)


def note(kind: str, message: str) -> Reason:
    return Reason(Verdict.clear, kind, message)


Test = Callable[[HostKind, HostKind], Iterable[Reason]]
Facts = Callable[[HostKind], Hashable]


class Aspect(NamedTuple):
    """Kinds with equal facts must get equal reasons, because `Paths` tests only one of them."""

    test: Test
    of_source: Facts
    of_destination: Facts


def aspect(of_source: Facts, of_destination: Facts | None = None) -> Callable[[Test], Aspect]:
    """Makes a test an aspect. Given one function, it reads the same facts of both hosts."""
    return lambda test: Aspect(test, of_source, of_destination or of_source)


@aspect(lambda kind: kind.runs_compute, lambda kind: (kind.runs_compute, kind.starts))
def service(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    for role, kind in (("source", source), ("destination", destination)):
        if not kind.runs_compute:
            message = f"The {role} runs no nova-compute until its CPU, and so its zone, is known."
            yield blocker("service", message)
    if not destination.starts:
        yield blocker("service", "nova-compute would not start on the destination.")


@aspect(lambda kind: (kind.zone, kind.runs_compute))
def zone(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    if source.zone != destination.zone and source.runs_compute and destination.runs_compute:
        yield blocker(
            "zone",
            f"The source is in {_zone(source)} and the destination in {_zone(destination)}. "
            "Nova keeps a guest in the zone that it was booted into, if it asked for one.",
        )


@aspect(lambda kind: kind.cell)
def cell(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    if source.cell == destination.cell:
        return
    if source.cell and destination.cell:
        yield blocker(
            "cell",
            f"The source is in cell {source.cell} and the destination in {destination.cell}. "
            "Nova never live-migrates across cells.",
        )
    else:
        yield doubt(
            "cell",
            f"One host is in cell {source.cell or destination.cell} and the other's pool names no "
            "cell; `nova-manage cell_v2 list_hosts` shows it.",
        )


def _zone(kind: HostKind) -> str:
    return f"zone {kind.zone}" if kind.zone else "the default zone"


@aspect(lambda kind: kind.storage)
def disks(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    """Whether a guest's disks survive the move. Each backend knows why they may not."""
    if fault := _storage_fault(source.storage, destination.storage):
        yield blocker("storage", f"{fault}. Guests that have only volumes are not affected.")
    if lacking := source.storage.volumes - destination.storage.volumes:
        yield note(
            "storage",
            f"The destination is not set up for volumes on {' or '.join(sorted(lacking))}, so "
            "guests with such a volume cannot move.",
        )


def _storage_fault(ours: Storage, theirs: Storage) -> str | None:
    if fault := ours.disks.backend.migration_fault(ours.disks, theirs.disks):
        return fault
    if ours.secret and ours.secret not in theirs.secrets:
        return f"Guests' disks use the libvirt secret {ours.secret}, which the destination lacks"
    return None


@aspect(lambda kind: kind.own_qemu_ca)
def qemu_trust(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    """Whether the two hosts' QEMUs trust each other."""
    if source.own_qemu_ca != destination.own_qemu_ca:
        ours, theirs = (
            ("source", "destination") if source.own_qemu_ca else ("destination", "source")
        )
        yield blocker(
            "qemu-certificate",
            f"QEMU on the {ours} trusts only the fleet's CA for guests, and on the {theirs} it has "
            "the node's certificate. With `libvirt.qemu_certificate: node` both use the node's.",
        )


@aspect(lambda kind: kind.security_driver)
def confinement(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    """libvirt takes a confined guest only if it has the same security driver."""
    ours, theirs = source.security_driver, destination.security_driver
    if ours in ("none", theirs):
        return
    if ours and theirs:
        name = "AppArmor" if ours == "apparmor" else "SELinux"
        yield blocker(
            "security-driver",
            f"{name} confines the source's guests, and the destination's libvirt does not use it.",
        )
    else:
        yield doubt(
            "security-driver",
            "A confined guest needs the same security driver on the destination, and only one "
            "host's is known; `novapool discover` records it.",
        )


@aspect(lambda kind: (kind.features, kind.nova))
def feature_obstacles(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    """What optional features put in a guest's way. A reason's kind is the feature's key."""
    if not (source.features or destination.features):
        return
    ours, theirs = (
        {type(feature): feature for feature in kind.features} for kind in (source, destination)
    )
    nova = min(source.nova, destination.nova)
    for key, feature in FEATURES.items():
        if feature in ours or feature in theirs:
            here, there = (side.get(feature, feature.unset()) for side in (ours, theirs))
            for obstacle in here.obstacles(there, nova):
                yield (blocker if obstacle.blocks else note)(key, obstacle.message)


_UPSTREAM_TYPE = re.compile(r"pc-(?:q35|i440fx)-([0-9]{1,3}\.[0-9]{1,3})")
_ALIASES = ("pc", "q35")
# QEMU has one major release a year, and drops a machine type after six years.
_TYPE_LIFETIME = 6
_LIST_TYPES = "`qemu-system-x86_64 -machine help` on the destination would settle it"


@aspect(lambda kind: kind.qemu)
def qemu_version(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    if not (source.qemu and destination.qemu):
        yield note(
            "version",
            "QEMU's version is not given for both hosts. Nova refuses a move to an older one; "
            "`virsh version` shows it.",
        )
    elif is_older(parse_version(destination.qemu), parse_version(source.qemu)):
        yield blocker(
            "version",
            f"Nova refuses a move from QEMU {source.qemu} to the older {destination.qemu}.",
        )


@aspect(lambda kind: kind.machine_types, lambda kind: (kind.machine_types, kind.qemu))
def machine_type(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    """A guest keeps its machine type, so the destination's QEMU counts and not its setting."""
    theirs = parse_version(destination.qemu)
    for name in source.machine_types:
        upstream = _UPSTREAM_TYPE.fullmatch(name)
        if upstream and is_older(theirs, parse_version(upstream[1])):
            message = f"The destination's QEMU {destination.qemu} has no machine type {name}."
            yield blocker("machine-type", message)
        elif name in _ALIASES or name in destination.machine_types:
            continue
        elif not (upstream and destination.qemu):
            message = f"The destination's QEMU may not have the machine type {name}"
            yield doubt("machine-type", f"{message}; {_LIST_TYPES}.")
        elif theirs[0] - parse_version(upstream[1])[0] >= _TYPE_LIFETIME:
            message = f"QEMU {destination.qemu} may have dropped the machine type {name}"
            yield doubt("machine-type", f"{message}; {_LIST_TYPES}.")


@aspect(lambda kind: kind.virt_type)
def accelerator(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    if source.virt_type == "kvm" and destination.virt_type != "kvm":
        yield doubt(
            "virt-type",
            "Guests need KVM, and the destination is set to emulate; `virt-host-validate qemu` "
            "on it shows whether it has KVM.",
        )


def _passes_through(kind: HostKind) -> bool:
    return kind.virt_type == "kvm" and any(g.mode == "host-passthrough" for g in kind.guests)


def _patch_level(kind: HostKind) -> Hashable:
    return kind.microcode, kind.kernel


@aspect(lambda kind: _passes_through(kind) and _patch_level(kind), _patch_level)
def patch_level(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    if not _passes_through(source):
        return
    for what, ours, theirs, command in (
        ("microcode", source.microcode, destination.microcode, "grep -m1 microcode /proc/cpuinfo"),
        ("kernel", source.kernel, destination.kernel, "uname -r"),
    ):
        needs = f"host-passthrough needs the same {what} on both hosts"
        if not (ours and theirs):
            yield doubt("version", f"{needs}, and it is not given for both; `{command}` shows it.")
        elif ours != theirs:
            yield blocker("version", f"{needs}, and they have {ours} and {theirs}.")


Compare = Callable[[HostCpu, HostCpu, GuestCpu], Fit]


def _guests(kind: HostKind) -> Hashable:
    named = kind.cpu and all(guest.mode == "custom" for guest in kind.guests)
    cpu = _naming(kind.cpu) if named else kind.plain_cpu or kind.libvirt
    return cpu, kind.guests, kind.virt_type


@lru_cache(maxsize=4096)
def _naming(cpu: HostCpu) -> Hashable:
    """All that a source adds to a named model: how its libvirt expands the name."""
    dropped = DROPPED_FROM_MODELS
    return cpu.arch, tuple((view.catalogue, view.offered.possible & dropped) for view in cpu.views)


@aspect(_guests, lambda kind: kind.plain_cpu)
def libvirt_cpu(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    return _compare("cpu", source, destination, partial(guest_fits, virt_type=source.virt_type))


@aspect(
    _guests,
    lambda kind: kind.skip_cpu_compare_on_dest or (kind.plain_cpu, kind.virt_type, kind.nova),
)
def nova_cpu(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    if not destination.skip_cpu_compare_on_dest:
        compare = partial(nova_precheck, nova=destination.nova, virt_type=destination.virt_type)
        yield from _compare("nova-precheck", source, destination, compare)


def _compare(
    kind: str, source: HostKind, destination: HostKind, compare: Compare
) -> Iterator[Reason]:
    for index, guest in enumerate(source.guests):
        origin, named = source.cpu, guest.mode == "custom"
        if named and destination.cpu and not origin:
            origin = _any_cpu(source.libvirt, destination.cpu)
        if origin is None or destination.cpu is None:
            hosts = "the destination" if origin or named else "both hosts"
            hosts = "the source" if destination.cpu else hosts
            yield doubt(kind, f"CPU facts are lacking; {DOMCAPABILITIES} on {hosts} gives them.")
            continue
        fit = compare(origin, destination.cpu, guest)
        message = f"Under the earlier setting {guest}: {fit.reason}" if index else fit.reason
        if fit.verdict is Verdict.blocked:
            yield blocker(kind, message, fit.missing)
        elif fit.verdict is Verdict.unknown:
            hint = "" if "`" in message else " `virsh dumpxml` shows the CPU that a guest has."
            yield doubt(kind, message + hint)


def _any_cpu(libvirt: str | None, like: HostCpu) -> HostCpu | None:
    """Stands in for a source without facts, as its libvirt still decides what a model holds."""
    nothing_known = Description(Format.domcapabilities, like.arch, hidden=EVERY_FLAG)
    try:
        return identify([nothing_known], libvirt, like.catalogues)
    except CpuInputError:  # The version names no release.
        return None


_UNCONFIRMED = "The source's kernel is not given; `uname -r` shows it."


def kernel_series(kind: HostKind) -> str:
    return _series(kind.kernel)


@lru_cache(maxsize=1024)
def _series(kernel: str | None) -> str:
    return ".".join(map(str, parse_version(kernel)[:2]))


def _exposure(kind: HostKind) -> Hashable:
    guests = kind.cpu and frozenset(source_facts(kind.cpu, guest) for guest in kind.guests)
    return guests, kind.virt_type, kernel_series(kind)


@aspect(_exposure, lambda kind: (kind.plain_cpu, kernel_series(kind)))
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


# `Paths` skips a pair once it is blocked, so cheap tests and root causes come first.
DECIDING = (
    service,
    zone,
    cell,
    disks,
    qemu_trust,
    confinement,
    feature_obstacles,
    qemu_version,
    machine_type,
    accelerator,
    libvirt_cpu,
    patch_level,
    nova_cpu,
)
HAZARDS = (cpu_hazards, kernel_skew)
