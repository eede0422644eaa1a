"""What the hosts' software decides: QEMU, machine types, and host-passthrough's sameness."""

import re
from collections.abc import Hashable, Iterator
from functools import lru_cache

from novapool.plan.migration.aspect import aspect
from novapool.plan.migration.kinds import HostKind
from novapool.plan.migration.reasons import Reason, blocker, doubt, note

_UPSTREAM_TYPE = re.compile(r"pc-(?:q35|i440fx)-([0-9]{1,3}\.[0-9]{1,3})")
_ALIASES = ("pc", "q35")
# QEMU has one major release a year, and drops a machine type after six years.
_TYPE_LIFETIME = 6
_LIST_TYPES = "`qemu-system-x86_64 -machine help` on the destination would settle it"


@lru_cache(maxsize=4096)
def numbers(version: str | None) -> tuple[int, ...]:
    """Up to three leading numbers of a version, without the distribution's suffix."""
    match = re.match(r"v?([0-9]{1,9}(?:\.[0-9]{1,9}){0,2})", version or "")
    return tuple(map(int, match[1].split("."))) if match else ()


def is_older(version: str | None, than: str | None) -> bool:
    """Compares only the numbers that both give: 8.2 may well be 8.2.2."""
    ours, theirs = numbers(version), numbers(than)
    return ours[: len(theirs)] < theirs[: len(ours)]


@aspect(lambda kind: kind.qemu)
def qemu(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    if not (source.qemu and destination.qemu):
        yield note(
            "version",
            "QEMU's version is not given for both hosts. Nova refuses a move to an older one; "
            "`virsh version` shows it.",
        )
    elif is_older(destination.qemu, source.qemu):
        yield blocker(
            "version",
            f"Nova refuses a move from QEMU {source.qemu} to the older {destination.qemu}.",
        )


@aspect(lambda kind: kind.machine_types, lambda kind: (kind.machine_types, kind.qemu))
def machine_type(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    """A guest keeps its machine type, so the destination's QEMU counts and not its setting."""
    for name in source.machine_types:
        upstream = _UPSTREAM_TYPE.fullmatch(name)
        if upstream and is_older(destination.qemu, upstream[1]):
            message = f"The destination's QEMU {destination.qemu} has no machine type {name}."
            yield blocker("machine-type", message)
        elif name in _ALIASES or name in destination.machine_types:
            continue
        elif not (upstream and destination.qemu):
            message = f"The destination's QEMU may not have the machine type {name}"
            yield doubt("machine-type", f"{message}; {_LIST_TYPES}.")
        elif numbers(destination.qemu)[0] - numbers(upstream[1])[0] >= _TYPE_LIFETIME:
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
    revisions = source.microcode_hex, destination.microcode_hex
    for what, ours, theirs, command in (
        ("microcode", *revisions, "grep -m1 microcode /proc/cpuinfo"),
        ("kernel", source.kernel, destination.kernel, "uname -r"),
    ):
        needs = f"host-passthrough needs the same {what} on both hosts"
        if not (ours and theirs):
            yield doubt("version", f"{needs}, and it is not given for both; `{command}` shows it.")
        elif ours != theirs:
            yield blocker("version", f"{needs}, and they have {ours} and {theirs}.")
