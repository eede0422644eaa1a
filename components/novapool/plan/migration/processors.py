"""The two answers on a guest's CPU: libvirt's, and that of Nova's own pre-check."""

from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache, partial

from novapool.cpu import (
    CpuInputError,
    Description,
    Fit,
    Format,
    GuestCpu,
    HostCpu,
    Verdict,
    families,
    guest_fits,
    identify,
    nova_precheck,
)
from novapool.cpu.flags import EVERY_FLAG
from novapool.cpu.verdict import DOMCAPABILITIES
from novapool.plan.migration.aspect import aspect
from novapool.plan.migration.kinds import HostKind
from novapool.plan.migration.reasons import Reason, blocker, doubt

Compare = Callable[[HostCpu, HostCpu, GuestCpu], Fit]


def _guests(kind: HostKind) -> Hashable:
    named = kind.cpu and all(guest.mode == "custom" for guest in kind.guests)
    cpu = _naming(kind.cpu) if named else kind.plain_cpu or kind.libvirt
    return cpu, kind.guests, kind.virt_type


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
