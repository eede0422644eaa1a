"""The two answers on a guest's CPU: libvirt's, and that of Nova's own pre-check."""

from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache, partial

from novapool.cpu import Fit, GuestCpu, HostCpu, Verdict, families, guest_fits, nova_precheck
from novapool.cpu.verdict import DOMCAPABILITIES
from novapool.plan.migration.aspect import aspect
from novapool.plan.migration.kinds import HostKind
from novapool.plan.migration.reasons import Reason, blocker, doubt

Compare = Callable[[HostCpu, HostCpu, GuestCpu], Fit]


def _guests(kind: HostKind) -> Hashable:
    named = kind.cpu and all(guest.mode == "custom" for guest in kind.guests)
    return _naming(kind.cpu) if named else kind.plain_cpu, kind.guests, kind.virt_type


@lru_cache(maxsize=4096)
def _naming(cpu: HostCpu) -> Hashable:
    """All that a source adds to a named model: how its libvirt expands the name."""
    dropped = families.DROPPED_FROM_MODELS
    return cpu.arch, tuple((view.catalogue, view.offered.possible & dropped) for view in cpu.views)


@aspect(_guests, lambda kind: kind.plain_cpu)
def libvirt(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    return _compare("cpu", source, destination, partial(guest_fits, virt_type=source.virt_type))


@aspect(
    _guests,
    lambda kind: kind.skip_cpu_compare_on_dest or (kind.plain_cpu, kind.virt_type, kind.nova),
)
def precheck(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    if not destination.skip_cpu_compare_on_dest:
        compare = partial(nova_precheck, nova=destination.nova, virt_type=destination.virt_type)
        yield from _compare("nova-precheck", source, destination, compare)


def _compare(
    kind: str, source: HostKind, destination: HostKind, compare: Compare
) -> Iterator[Reason]:
    for index, guest in enumerate(source.guests):
        # A named model means the same wherever it was started.
        origin = source.cpu or (destination.cpu if guest.mode == "custom" else None)
        if origin is None or destination.cpu is None:
            role = "destination" if origin or guest.mode == "custom" else "source"
            hosts = f"the {role}" if role == "destination" or destination.cpu else "both hosts"
            yield doubt(kind, f"CPU facts are lacking; {DOMCAPABILITIES} on {hosts} gives them.")
            continue
        fit = compare(origin, destination.cpu, guest)
        message = f"Under the earlier setting {guest}: {fit.reason}" if index else fit.reason
        if fit.verdict is Verdict.blocked:
            yield blocker(kind, message, fit.missing)
        elif fit.verdict is Verdict.unknown:
            hint = "" if "`" in message else " `virsh dumpxml` shows the CPU that a guest has."
            yield doubt(kind, message + hint)
