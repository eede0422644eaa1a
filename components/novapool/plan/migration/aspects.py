"""The aspects of a migration. Each is one independent test, with the facts that it reads."""

from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache, partial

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
    nova_precheck,
)
from novapool.cpu.compare import DOMCAPABILITIES
from novapool.cpu.flags import DROPPED_FROM_MODELS, EVERY_FLAG
from novapool.fleet.features import FEATURES
from novapool.fleet.settings import ARM
from novapool.plan.migration import hazards, machines
from novapool.plan.migration.kinds import HostKind, Storage
from novapool.plan.migration.reasons import Reason, aspect, blocker, doubt, note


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
    if not ours.secret or ours.secret in theirs.secrets:
        return None
    secret, user = ours.secret
    if other := dict(sorted(theirs.secrets)).get(secret):
        return (
            f"Guests' disks log in to Ceph as {user} with the libvirt secret {secret}, which on "
            f"the destination holds the key of {other}"
        )
    return f"Guests' disks use the libvirt secret {secret}, which the destination lacks"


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


@aspect(lambda kind: kind.virt_type, lambda kind: (kind.virt_type, _lacks_kvm(kind)))
def accelerator(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    if source.virt_type != "kvm":
        return
    if evidence := _lacks_kvm(destination):
        yield blocker("virt-type", f"Guests need KVM, and the destination has none: {evidence}.")
    elif destination.virt_type != "kvm":
        yield doubt(
            "virt-type",
            "Guests need KVM, and the destination is set to emulate; `virt-host-validate qemu` "
            "on it shows whether it has KVM.",
        )


def _lacks_kvm(kind: HostKind) -> str | None:
    return kind.cpu.platform.no_kvm_because if kind.cpu else None


@aspect(lambda kind: kind.ip_version)
def address_family(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    ours, theirs = source.ip_version, destination.ip_version
    if ours and theirs and ours != theirs:
        yield doubt(
            "network",
            f"The source migrates over IPv{ours}, and the destination listens only on IPv{theirs}; "
            f"`ip -{theirs} route` on the source shows whether it can reach that address.",
        )


def _is_arm(kind: HostKind) -> bool:
    return bool(kind.cpu and kind.cpu.arch == ARM)


def _passes_through(kind: HostKind) -> bool:
    passes = any(guest.mode == "host-passthrough" for guest in kind.guests)
    return kind.virt_type == "kvm" and passes and not _is_arm(kind)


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


def _arm_kernel(kind: HostKind) -> Hashable:
    return _is_arm(kind) and (kind.virt_type, kind.kernel)


@aspect(_arm_kernel)
def arm_kernel(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    """QEMU sends every system register that the source's KVM shows, and the destination's KVM
    must know each one and accept its value. Arm has no microcode."""
    if not (_is_arm(source) and _is_arm(destination) and source.virt_type == "kvm"):
        return
    ours, theirs = source.kernel, destination.kernel
    needs = "An Arm guest needs the destination's KVM to accept all of its system registers"
    if not (ours and theirs):
        yield note("version", f"{needs}, and `uname -r` is not given for both hosts.")
    elif ours != theirs:
        yield doubt(
            "arm-kernel",
            f"{needs}, and the hosts run Linux {ours} and {theirs}. A move to a newer kernel "
            "usually works; `openstack server migrate --live-migration` of one guest shows it.",
        )


Compare = Callable[[HostCpu, HostCpu, GuestCpu], Fit]


def _guests(kind: HostKind) -> Hashable:
    named = kind.cpu and kind.cpu.is_x86 and all(guest.mode == "custom" for guest in kind.guests)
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
            origin = any_cpu(source.libvirt, destination.cpu)
        if origin is None or destination.cpu is None:
            hosts = "the destination" if origin or named else "both hosts"
            hosts = "the source" if destination.cpu else hosts
            yield doubt(kind, f"CPU facts are lacking; {DOMCAPABILITIES} on {hosts} gives them.")
            continue
        fit = compare(origin, destination.cpu, guest)
        if fit.verdict is not Verdict.clear:
            yield cpu_reason(kind, fit, guest if index else None)


def cpu_reason(kind: str, fit: Fit, earlier: GuestCpu | None) -> Reason:
    """For a verdict that is not clear, on new guests or on those of an earlier setting."""
    message = f"Under the earlier setting {earlier}: {fit.reason}" if earlier else fit.reason
    if fit.verdict is Verdict.blocked:
        return blocker(kind, message, fit.missing)
    hint = "" if "`" in message else " `virsh dumpxml` shows the CPU that a guest has."
    return doubt(kind, message + hint)


def any_cpu(libvirt: str | None, like: HostCpu) -> HostCpu | None:
    """Stands in for a source without facts, as its libvirt still decides what a model holds."""
    nothing_known = Description(Format.domcapabilities, like.arch, hidden=EVERY_FLAG)
    try:
        return identify([nothing_known], libvirt, like.catalogues)
    except CpuInputError:  # The version names no release.
        return None


# `Paths` skips a pair once it is blocked, so cheap tests and root causes come first.
DECIDING = (
    service,
    zone,
    cell,
    disks,
    qemu_trust,
    confinement,
    feature_obstacles,
    accelerator,
    qemu_version,
    libvirt_cpu,
    machines.machine_type,
    machines.emulator,
    machines.spice,
    machines.firmware,
    address_family,
    patch_level,
    arm_kernel,
    nova_cpu,
    hazards.withheld_flags,
    hazards.segmentation_offload,
)
HAZARDS = (hazards.cpu_hazards, hazards.address_width, hazards.extra_ht, hazards.kernel_skew)
"""These only add notes."""
KNOWN_FAULTS = (
    hazards.cpu_hazards,
    hazards.address_width,
    hazards.withheld_flags,
    hazards.segmentation_offload,
    hazards.extra_ht,
)
"""What `check` reports as hazards, on any path that is not blocked."""
DOUBTS = (
    *("cpu", "nova-precheck", "version", "machine-type", "emulator", "firmware", "virt-type"),
    *("cell", "network", "security-driver", "arm-kernel", "pdcm", "arch-capabilities"),
    "virtio-uso",
)
"""The kinds of reason that can make a verdict unknown."""
