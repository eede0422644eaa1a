"""Rules on hosts that should be alike and are not."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import TypeVar

from novapool.base.words import name_some
from novapool.cpu import HostCpu
from novapool.cpu.flags import DROPPED_FROM_MODELS, listing, names
from novapool.plan.findings import Finding
from novapool.plan.migration import HostKind, host_kinds
from novapool.plan.model import Plan
from novapool.plan.rules.grouping import folded, hosts_by_cpu
from novapool.plan.rules.rule import rule, warning

T = TypeVar("T", bound=Hashable)
Members = Mapping[HostKind, Sequence[str]]

# One host among three is odd, and so are up to one in twenty. More is a roll-out under way.
_ODD_SHARE = 20
# Without a signature, CPUs that differ in more flags than this are taken for different hardware.
_FEW_FLAGS = 6
_VERSIONS: dict[str, Callable[[HostKind], str | None]] = {
    "microcode": lambda kind: kind.microcode_hex,
    "kernel": lambda kind: kind.kernel,
    "QEMU": lambda kind: kind.qemu,
    "libvirt": lambda kind: kind.libvirt,
}


@rule("group-mixed", remedy="Pin one group per kind of CPU, or give its hosts one named model.")
def group_mixed(plan: Plan) -> Iterator[Finding]:
    """A group's aggregate and flavors promise identical CPUs."""
    for group in plan.fleet.spec.groups:
        cpus = [cpu for cpu in hosts_by_cpu(plan, plan.groups[group]) if cpu]
        # A name made from features is comparable only with others of its sort.
        for by_features in (False, True):
            hardware = sorted({c.group_name for c in cpus if c.grouped_by_features is by_features})
            if len(hardware) > 1:
                message = f"group {group} is pinned over unlike CPUs: {name_some(hardware, 6)}"
                yield warning(message, plan.fleet.locate("groups", group), plan.groups[group])
                break


@rule(
    "host-differs", remedy="Compare the host's firmware settings and packages with its siblings'."
)
def host_differs(plan: Plan) -> Iterator[Finding]:
    """A repaired or reinstalled host often comes back with other firmware settings, microcode or
    packages than the rest of its hardware, and then takes or gives up no guests."""
    siblings = defaultdict[Hashable, dict[HostKind, Sequence[str]]](dict)
    groups = defaultdict[str, dict[HostKind, Sequence[str]]](dict)
    for kind, hosts in host_kinds(plan).items():
        if kind.cpu:
            groups[kind.cpu.group_name][kind] = hosts
            # Without a signature, a host that lacks one flag is a group of its own.
            siblings[kind.cpu.arch, kind.cpu.vendor, kind.cpu.signature][kind] = hosts
    causes = defaultdict[tuple[str, tuple[str, ...]], list[str]](list)
    for members in siblings.values():
        for cpu, usual, odd_hosts in _odd(members, lambda kind: kind.plain_cpu):
            if difference := _flag_difference(cpu, usual):
                causes[difference] += odd_hosts
    for members in groups.values():
        for what, version in _VERSIONS.items():
            for ours, theirs, odd_hosts in _odd(members, version):
                causes[f"{what} {ours} instead of {theirs}", ()] += odd_hosts
    findings = (
        warning(
            f"{name_some(sorted(hosts), 2)} {'differs' if len(hosts) == 1 else 'differ'} from the "
            f"other hosts with that CPU: {difference}",
            plan.fleet.locate("hosts", min(hosts)),
            hosts,
            missing=missing,
        )
        for (difference, missing), hosts in causes.items()
    )
    yield from folded(findings, "hosts differ from the others with their CPU in {} more ways")


def _odd(
    members: Members, fact: Callable[[HostKind], T | None]
) -> Iterator[tuple[T, T, list[str]]]:
    """Each rare value of a fact, the usual value, and the hosts with the rare one."""
    having = defaultdict[T, list[str]](list)
    for kind, hosts in members.items():
        if (value := fact(kind)) is not None:
            having[value] += hosts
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


RULES = (group_mixed, host_differs)
