"""Whether one guest may go from one kind of host to another, room aside."""

from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from novapool.cpu import GuestCpu, Verdict
from novapool.plan.migration import HostKind, Migration, judge
from novapool.plan.migration.reasons import blocker, doubt
from novapool.snapshot import Profile
from novapool.snapshot.domains import Domain

NETWORK_UNREAD = "network-unread"
GRAVE_HAZARDS = ("cross-vendor", "pkru-leak", "pkru-kernel-skew", "address-bits")
"""A guest can crash or lose data after a migration that succeeds, so a person must accept them."""
# What also stops a guest that boots afresh on its new host.
_AFTER_A_BOOT = ("service", "zone", "cell", "virt-type", "cpu")
_BY_THE_SETTING = ("nova-precheck", "pdcm")
_JUDGED_BELOW = ("nova-precheck", "machine-type")


@lru_cache(maxsize=4096)
def verdict(source: Profile, destination: Profile, domain: Domain | None) -> Migration:
    """For one guest. Without its domain, for every guest that the source's settings allow for."""
    ours, theirs = source.kind, destination.kind
    if domain is None:
        return judge(ours, theirs)
    ours = ours._replace(
        machine_types=(domain.machine_type,), security_driver=domain.security_driver
    )
    # Nova's pre-check reads the setting, and libvirt both that and what the guest has.
    setting = GuestCpu("host-model") if domain.vendor else domain.started_with or domain.cpu
    checked = judge(ours, theirs, [setting] if setting else ours.guests)
    carried = judge(ours, theirs, [domain.cpu] if domain.cpu else ours.guests)
    reasons = [
        *(r for r in (*carried.blockers, *carried.unknowns) if r.kind not in _JUDGED_BELOW),
        *(r for r in (*checked.blockers, *checked.unknowns) if r.kind in _BY_THE_SETTING),
        *carried.notes,
    ]
    if _are_twins(ours, theirs):
        # Whatever the catalogues leave open about its model, the guest runs on just such a host.
        reasons = [r for r in reasons if (r.kind, r.verdict) != ("cpu", Verdict.unknown)]
    if domain.cpu is None:
        reasons.append(doubt("cpu", "`virsh dumpxml` shows no CPU model for the guest."))
    vendor = theirs.cpu and theirs.cpu.vendor
    if ours.virt_type == "kvm" and domain.vendor and vendor and domain.vendor != vendor:
        reasons.append(blocker("cpu", f"The guest's CPU names the vendor {domain.vendor}."))
    if domain.machine_type not in destination.machine_types:
        message = f"The destination's QEMU has no machine type {domain.machine_type}."
        reasons.append(blocker("machine-type", message))
    return Migration.of(reasons)


def _are_twins(one: HostKind, other: HostKind) -> bool:
    measured = one.cpu and one.cpu.host_model and one.libvirt and one.qemu
    facts = [(kind.plain_cpu, kind.libvirt, kind.qemu) for kind in (one, other)]
    return bool(measured) and facts[0] == facts[1]


class HostClass(NamedTuple):
    """Hosts of one class take the same guests, as long as they have room."""

    profile: Profile
    pool: str
    isolated: bool
    traits: frozenset[str]
    only_for: frozenset[str]
    projects: frozenset[str]


class Needs(NamedTuple):
    """All that tells two guests of one host apart, but for their sizes and their groups."""

    domain: Domain | None
    requires: frozenset[str]
    forbids: frozenset[str]
    uses: frozenset[str]
    project: str | None
    volume_backed: bool


def kept_out(source: HostClass, destination: HostClass, needs: Needs) -> str | None:
    """Why Nova's scheduler would not send the guest there."""
    if source.pool != destination.pool and (source.isolated or destination.isolated):
        return f"The pool {(source if source.isolated else destination).pool} is isolated."
    # A rule that the guest's own host breaks is not one that the scheduler applies.
    demanded = destination.only_for - needs.requires - source.only_for
    for traits, why in (
        (needs.requires - destination.traits, "It lacks {}, which the guest's flavor requires."),
        (needs.forbids & destination.traits, "It has {}, which the guest's flavor forbids."),
        (demanded, "It takes only guests that require {}."),
    ):
        if traits:
            return why.format(", ".join(sorted(traits)))
    if needs.project not in destination.projects and destination.projects - source.projects:
        return "An aggregate reserves it for other projects."
    return None


def live_objection(
    source: Profile, destination: Profile, needs: Needs, accepted: Collection[str]
) -> str | None:
    ours, theirs = source.kind.own_qemu_ca, destination.kind.own_qemu_ca
    if ours != theirs:
        kinds = ["the node's certificate", "a certificate of its own"]
        return (
            f"Its QEMU has {kinds[theirs]}, and the source's has {kinds[ours]}. `novapool rollout` "
            "without `--drain` makes novapool's pods alike, and restarts no guest. Beside another "
            "deployment's pods, that takes `libvirt.qemu_certificate: node`."
        )
    return _objection(verdict(source, destination, needs.domain), needs, accepted)


def onward_objection(
    via: Profile, destination: Profile, needs: Needs, accepted: Collection[str]
) -> str | None:
    """For a guest that has moved to `via` and keeps the CPU of the host that it came from."""
    found = verdict(via, destination, needs.domain)
    reasons = (*found.blockers, *found.unknowns, *found.notes)
    return _objection(Migration.of(r for r in reasons if r.kind != "cpu"), needs, accepted)


def _objection(migration: Migration, needs: Needs, accepted: Collection[str]) -> str | None:
    for reason in migration.blockers:
        return f"blocked: {reason.message}"
    for reason in migration.unknowns:
        if reason.kind not in accepted:
            return f"unknown: {reason.message} `--accept {reason.kind}` tries it all the same."
    for note in migration.notes:
        if (note.kind in GRAVE_HAZARDS or note.kind in needs.uses) and note.kind not in accepted:
            return f"{note.message} `--accept {note.kind}` allows it."
    return None


def cold_objection(
    source: Profile, destination: Profile, needs: Needs, accepted: Collection[str]
) -> str | None:
    """For a guest that is rebuilt there. It could boot on a poorer CPU, if that is accepted."""
    ours, theirs = source.kind.storage, destination.kind.storage
    if ours.disks != theirs.disks and not needs.volume_backed:
        return f"It keeps disks on {theirs.disks}, and the source on {ours.disks}."
    if "storage" in needs.uses and (lacking := ours.volumes - theirs.volumes):
        return f"It is not set up for volumes on {' or '.join(sorted(lacking))}."
    for reason in verdict(source, destination, needs.domain).blockers:
        if reason.kind == "cpu" and "cpu" not in accepted:
            return f"{reason.message} With `--accept cpu` the guest boots on the CPU that it has."
        if reason.kind in _AFTER_A_BOOT and reason.kind != "cpu":
            return reason.message
    return None
