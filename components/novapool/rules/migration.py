"""Rules on where guests can migrate, and on hosts that differ from their like."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import chain
from typing import TypeVar

from novapool.base.data import grouped
from novapool.base.versions import parse_version
from novapool.base.words import name_some
from novapool.cpu import HostCpu, Verdict
from novapool.cpu.flags import DROPPED_FROM_MODELS, listing, names
from novapool.fleet import Location
from novapool.fleet.features import FEATURES
from novapool.plan.migration import HostKind, Reason, aspects, hazards
from novapool.plan.migration.kinds import host_kinds
from novapool.plan.migration.paths import Stuck, fleet_paths, stuck_hosts
from novapool.plan.model import Plan
from novapool.plan.words import some_hosts
from novapool.rules.grouping import (
    MOST_FINDINGS,
    clause,
    folded,
    hosts_by_cpu,
    on_hosts,
    without_flags,
)
from novapool.rules.model import Found, rule

T = TypeVar("T", bound=Hashable)


# One host among three is odd, and so are up to one in twenty. More is a roll-out under way.
_ODD_SHARE = 20

# Without a signature, CPUs that differ in more flags than this are taken for different hardware.
_FEW_FLAGS = 6
_VERSIONS: dict[str, Callable[[HostKind], str | None]] = {
    "microcode": lambda kind: kind.microcode,
    "kernel": lambda kind: kind.kernel,
    "QEMU": lambda kind: kind.qemu,
    "libvirt": lambda kind: kind.libvirt,
}


@rule(
    "group-mixed",
    "warning",
    remedy="Pin one group per kind of CPU, or give its hosts one named model.",
)
def group_mixed(plan: Plan) -> Iterator[Found]:
    """A group's aggregate and flavors promise identical CPUs."""
    for group in plan.fleet.spec.groups:
        cpus = [cpu for cpu in hosts_by_cpu(plan, plan.groups[group]) if cpu]
        # A name made from features is comparable only with others of its sort.
        for by_features in (False, True):
            hardware = sorted({c.group_name for c in cpus if c.grouped_by_features is by_features})
            if len(hardware) > 1:
                message = f"group {group} is pinned over unlike CPUs: {name_some(hardware, 6)}"
                yield Found(message, plan.fleet.locate("groups", group), plan.groups[group])
                break


@rule(
    "host-differs",
    "warning",
    remedy="Compare the host's firmware settings and packages with its siblings'.",
    policy="advisory",
)
def host_differs(plan: Plan) -> Iterator[Found]:
    """A repaired or reinstalled host often comes back with other firmware settings, microcode or
    packages than the rest of its hardware, and then takes or gives up no guests."""
    known = [(kind.cpu, kind) for kind in host_kinds(plan) if kind.cpu]
    groups = grouped((cpu.group_name, kind) for cpu, kind in known)
    # Without a signature, a host that lacks one flag is a group of its own.
    siblings = grouped(((cpu.arch, cpu.vendor, cpu.signature), kind) for cpu, kind in known)
    causes = defaultdict[tuple[str, tuple[str, ...]], list[str]](list)
    for members in siblings.values():
        for cpu, usual, odd_hosts in _odd(plan, members, lambda kind: kind.plain_cpu):
            if difference := _flag_difference(cpu, usual):
                causes[difference] += odd_hosts
    for members in groups.values():
        for what, version in _VERSIONS.items():
            for ours, theirs, odd_hosts in _odd(plan, members, version):
                causes[f"{what} {ours} instead of {theirs}", ()] += odd_hosts
    findings = (
        on_hosts(
            plan,
            f"{name_some(sorted(hosts), 2)} {'differs' if len(hosts) == 1 else 'differ'} from the "
            f"other hosts with that CPU: {difference}",
            hosts,
            missing=missing,
        )
        for (difference, missing), hosts in causes.items()
    )
    yield from folded(findings, "hosts differ from the others with their CPU in {} more ways")


def _odd(
    plan: Plan, kinds: Sequence[HostKind], fact: Callable[[HostKind], T | None]
) -> Iterator[tuple[T, T, list[str]]]:
    """Each rare value of a fact, the usual value, and the hosts with the rare one."""
    having = defaultdict[T, list[str]](list)
    for kind in kinds:
        if (value := fact(kind)) is not None:
            having[value] += host_kinds(plan)[kind]
    total = sum(map(len, having.values()))
    if len(having) < 2 or total < 3:
        return
    usual = max(having, key=lambda value: len(having[value]))
    if 2 * len(having[usual]) <= total:
        return
    for value, odd in having.items():
        if value != usual and len(odd) <= max(1, total // _ODD_SHARE):
            yield value, usual, odd


def _flag_difference(cpu: HostCpu, usual: HostCpu) -> tuple[str, tuple[str, ...]] | None:
    compared = cpu.views[-1].known_flags & usual.views[-1].known_flags
    if [view.catalogue for view in cpu.views] != [view.catalogue for view in usual.views]:
        # Two releases of libvirt read these differently from one file.
        details = cpu.views[-1].catalogue.vmx_details | usual.views[-1].catalogue.vmx_details
        compared &= ~DROPPED_FROM_MODELS & ~details
    lacks, adds = _beyond(usual, cpu) & compared, _beyond(cpu, usual) & compared
    differing = (lacks | adds) & ~cpu.views[-1].catalogue.vmx_details
    if not differing or (cpu.grouped_by_features and differing.bit_count() > _FEW_FLAGS):
        return None
    parts = [f"{verb} {listing(names(f))}" for verb, f in (("lacks", lacks), ("adds", adds)) if f]
    return f"the CPU {' and '.join(parts)}", names(lacks)


def _beyond(one: HostCpu, other: HostCpu) -> int:
    return one.offered.sure & ~other.offered.possible | one.own.sure & ~other.own.possible


_SAME_DRIVER = (
    "Give all nodes AppArmor and replace their libvirt pods. Guests under SELinux need a cold "
    "migration to reach novapool's pods."
)

_DRAIN_REMEDIES = {
    "immovable": "Boot these guests from volumes, use another backend, or plan for downtime.",
    "alone": "Add a second host to the zone, or plan for downtime.",
    "cpu": "Add a host with the same CPU, or choose a model that others run: `novapool baseline`.",
    "earlier": "Hard-reboot the older guests (`virsh dumpxml` shows a guest's CPU), then remove "
    "the entry from `earlier`. List hosts that never had it under its `except_hosts`.",
    "machine-type": "Give another host in the zone the same build of QEMU.",
    "nova-precheck": "Set `skip_cpu_compare_on_dest: true`, or use a named model.",
    "qemu-certificate": "Set `libvirt.qemu_certificate: node` until all hosts are managed.",
    "security-driver": _SAME_DRIVER,
    "storage": "Give a second host in the zone the same `images`.",
    "version": "Bring another host in the zone to the same versions.",
}

_SETTING_AT_FAULT = {
    "immovable": "images",
    "storage": "images",
    "cpu": "vcpu_type",
    "earlier": "earlier",
    "nova-precheck": "skip_cpu_compare_on_dest",
    "cell": "cell",
    "machine-type": "machine_type",
}


@rule(
    "host-undrainable",
    "warning",
    remedy="`novapool why FLEET HOST` lists what blocks each destination.",
    policy="mandatory",
)
def host_undrainable(plan: Plan) -> Iterator[Found]:
    """A host whose guests can live-migrate nowhere cannot be patched or repaired without stopping
    them."""
    blocked = (stuck for stuck in stuck_hosts(plan) if stuck.verdict is Verdict.blocked)
    for cause, alike in grouped((_cause(stuck), stuck) for stuck in blocked).items():
        lacked = {_reason(stuck).missing if stuck.migration else () for stuck in alike}
        if cause == "immovable":
            on = " or ".join(sorted({stuck.kind.storage.disks.backend.title for stuck in alike}))
            why = f"their guests' disks are on {on}, which Nova can neither live- nor cold-migrate"
        elif cause == "alone":
            why = "no other host runs nova-compute in their zone"
        else:
            why = _example(plan, alike[0])
        if cause == "earlier":
            why = f"guests from the earlier setting {alike[0].guest} are stuck; {why}"
        yield Found(
            f"hosts cannot be drained: {why}",
            _locate(plan, alike[0], cause),
            _hosts(alike),
            missing=lacked.pop() if len(lacked) == 1 and cause != "immovable" else (),
            remedy=_DRAIN_REMEDIES.get(cause, ""),
        )


@rule(
    "host-drain-unknown",
    "warning",
    remedy="Add the facts that the named command shows. Where none settles it, try one guest, and "
    "drain with `--accept KIND`.",
    policy="mandatory",
)
def host_drain_unknown(plan: Plan) -> Iterator[Found]:
    """The facts prove no destination for these hosts' guests, and do not rule out all of them."""
    unknown = (stuck for stuck in stuck_hosts(plan) if stuck.verdict is Verdict.unknown)
    for alike in grouped(((_reason(s).kind, _reason(s).command), s) for s in unknown).values():
        message = f"it is not known whether hosts can be drained: {_example(plan, alike[0])}"
        yield Found(message, plan.fleet.locate("hosts", alike[0].hosts[0]), _hosts(alike))


def _reason(stuck: Stuck) -> Reason:
    assert stuck.migration
    return (stuck.migration.blockers or stuck.migration.unknowns)[0]


def _cause(stuck: Stuck) -> str:
    if stuck.kind.storage.disks.backend.why_immovable:
        return "immovable"
    if stuck.migration is None:
        return "alone"
    return _reason(stuck).kind if stuck.guest == stuck.kind.guests[0] else "earlier"


def _example(plan: Plan, stuck: Stuck) -> str:
    source, nearest = (some_hosts(plan, [host or ""]) for host in (stuck.hosts[0], stuck.nearest))
    return f"from {source} to {nearest}, which comes nearest, {clause(_reason(stuck).message)}"


def _hosts(alike: Sequence[Stuck]) -> list[str]:
    return [host for stuck in alike for host in stuck.hosts]


def _locate(plan: Plan, stuck: Stuck, cause: str) -> Location:
    host = stuck.hosts[0]
    if cause == "qemu-certificate":
        return plan.fleet.locate("manage_pods")
    if key := _SETTING_AT_FAULT.get(cause, cause if cause in FEATURES else None):
        return plan.locate_setting(plan.hosts[host].pool, key)
    return plan.fleet.locate("hosts", host)


_ONE_WAY_REMEDIES = {
    "cpu": "Give both sides one named model (`novapool baseline`), put them in different zones, or "
    "keep enough room on the richer hosts to drain one of them.",
    "nova-precheck": _DRAIN_REMEDIES["nova-precheck"],
    "security-driver": _SAME_DRIVER,
    "version": "Finish the upgrade, and until then keep room on the upgraded hosts.",
}


@rule(
    "migration-one-way",
    "warning",
    remedy="`novapool why FLEET SRC DST` gives a path's reasons.",
    policy="advisory",
)
def migration_one_way(plan: Plan) -> Iterator[Found]:
    """Where guests can move in one direction only, every drain shifts them the same way, and the
    hosts at that end have ever fewer places to send their own."""
    paths = fleet_paths(plan)
    for kind, slopes in grouped((slope.kind, slope) for slope in paths.one_way()).items():
        slopes.sort(key=lambda slope: -slope.size)
        remedy = _ONE_WAY_REMEDIES.get(kind, "")
        shown = len(slopes) if len(slopes) <= MOST_FINDINGS + 1 else MOST_FINDINGS
        for slope in slopes[:shown]:
            refused, refusing = paths.hosts_in(slope.refused), paths.hosts_in(slope.refusing)
            lead = f"guests started on {some_hosts(plan, refused)} cannot move to"
            why = f"though the other way is clear. {slope.reason.message.removesuffix('.')}"
            yield Found(
                f"{lead} {some_hosts(plan, refusing)}, {why}",
                plan.fleet.locate("hosts", refused[0]),
                {*refused, *refusing},
                missing=slope.reason.missing,
                remedy=remedy,
                cause=without_flags(f"{lead} the hosts below, {why}", slope.reason.missing),
                destinations=refusing,
            )
        if rest := slopes[shown:]:
            others = paths.hosts_in(*(end for s in rest for end in (s.refused, s.refusing)))
            message = f"paths are one-way for {len(rest)} more causes of the kind `{kind}`"
            message += "; `novapool why` lists those of one host"
            yield on_hosts(plan, message, others, remedy=remedy)


@rule(
    "migration-hazard",
    "warning",
    remedy="Remove the cause, or move one guest first and check it.",
    policy="advisory",
)
def migration_hazard(plan: Plan) -> Iterator[Found]:
    """Some migrations pass every comparison of flags, and still fail or harm the guest."""
    found = map(fleet_paths(plan).on_open_paths, aspects.KNOWN_FAULTS)
    for reason, sources, destinations in chain.from_iterable(found):
        path = f"from {some_hosts(plan, sources)} to {some_hosts(plan, destinations)}"
        at = plan.fleet.locate("hosts", sources[0])
        hosts = {*sources, *destinations}
        yield Found(f"{path}: {clause(reason.message)}", at, hosts, destinations=destinations)


@rule(
    "kernel-skew",
    "warning",
    remedy="Bring the hosts to one kernel; until then, move one guest first.",
    policy="advisory",
)
def kernel_skew(plan: Plan) -> Iterator[Found]:
    """KVM's saved state can differ between kernel series in ways that no CPU flag shows."""
    skewed = fleet_paths(plan).on_open_paths(hazards.kernel_skew)
    if hosts := {host for _, sources, targets in skewed for host in (*sources, *targets)}:
        kinds = (kind for kind, members in host_kinds(plan).items() if members[0] in hosts)
        series = sorted({hazards.kernel_series(kind) for kind in kinds}, key=parse_version)
        message = f"guests can move between hosts on Linux {name_some(series, 6)}"
        yield on_hosts(plan, message, hosts, "versions")
