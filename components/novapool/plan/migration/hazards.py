"""Known ways in which a migration that nothing blocks can still go wrong."""

from collections.abc import Hashable, Iterator
from functools import lru_cache

from novapool.cpu import known_hazards
from novapool.cpu.hazards import source_facts
from novapool.plan.migration.aspect import aspect
from novapool.plan.migration.kinds import HostKind
from novapool.plan.migration.reasons import Reason, note
from novapool.plan.migration.versions import numbers

KERNEL_SKEW = "kernel-skew"
UNCONFIRMED = "The source's kernel is not given; `uname -r` shows it."

_source_facts = lru_cache(maxsize=1 << 14)(source_facts)


def kernel_series(kind: HostKind) -> str:
    return _series(kind.kernel)


@lru_cache(maxsize=1024)
def _series(kernel: str | None) -> str:
    return ".".join(map(str, numbers(kernel)[:2]))


def _exposure(kind: HostKind) -> Hashable:
    guests = kind.cpu and frozenset(_source_facts(kind.cpu, guest) for guest in kind.guests)
    return guests, kind.virt_type, kernel_series(kind)


@aspect(_exposure, lambda kind: (kind.plain_cpu, kernel_series(kind)))
def known(source: HostKind, destination: HostKind) -> Iterator[Reason]:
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
            caveat = "" if hazard.confirmed else f" {UNCONFIRMED}"
            yield note(hazard.id, f"{hazard.message}{caveat} (See {hazard.source}.)")


@aspect(kernel_series)
def kernel_skew(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    ours, theirs = kernel_series(source), kernel_series(destination)
    if ours and theirs and ours != theirs:
        yield note(
            KERNEL_SKEW,
            f"The hosts run Linux {ours} and {theirs}. KVM's saved state can differ between "
            "kernels in ways that no CPU flag shows, so move one guest first and check it.",
        )
