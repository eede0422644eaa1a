"""Whether a running guest's CPU lets it move from one host to another.

There are two answers. `nova_precheck` is the test that Nova runs first, unless told to skip it.
`guest_fits` is libvirt's, which decides. `known_hazards` names what can go wrong although both
allow the move. Versions, storage and zones are not judged here.
"""

from functools import lru_cache
from typing import NamedTuple

from novapool.base.versions import Version, is_older, parse_version
from novapool.cpu.arm import ArmCore
from novapool.cpu.compare import (
    CAPABILITIES,
    CLEAR,
    DOMCAPABILITIES,
    Comparer,
    Outcome,
    Verdict,
    blocked,
    flag_test,
    unknown,
    whichever,
    with_host,
    with_hypervisor,
)
from novapool.cpu.demands import (
    LIBVIRT,
    Demand,
    Fit,
    cpu_info,
    for_cpu_info,
    for_host_model,
    for_model,
    precheck,
)
from novapool.cpu.description import Signature
from novapool.cpu.flags import (
    INVTSC,
    XSAVES,
    listing,
    mask,
    names,
)
from novapool.cpu.guest import GuestCpu
from novapool.cpu.host import HostCpu
from novapool.cpu.profile import guest_flags
from novapool.cpu.startup import HYPERVISOR_COMPARE_SINCE


@lru_cache(maxsize=1 << 16)
def guest_fits(
    source: HostCpu, destination: HostCpu, guest: GuestCpu, *, virt_type: str = "kvm"
) -> Fit:
    """libvirt's verdict on a guest that was started on `source` under the setting `guest`.

    Under host-passthrough the caller must also see that microcode and kernel are equal.
    """
    outcomes: dict[str | None, Outcome]
    if source.arch != destination.arch:
        outcomes = {None: _other_arch(source, destination)}
    elif virt_type != "kvm":
        return Fit(Verdict.clear, "Without KVM a guest's CPU does not depend on the host's.")
    elif guest.required & INVTSC:
        outcomes = {None: blocked("invtsc needs a fixed TSC frequency, and Nova sets none")}
    elif not source.is_x86:
        outcomes = {None: _same_core(source, destination)}
    elif guest.mode == "custom":
        outcomes = {model: _named(source, destination, guest, model) for model in guest.models}
    elif guest.mode == "host-model":
        outcomes = {None: _host_model(source, destination, guest)}
    elif guest.mode == "host-passthrough":
        outcomes = {None: _passthrough(source, destination, guest)}
    else:
        return Fit(Verdict.clear, "QEMU's default CPU needs nothing that a host could lack.")
    return LIBVIRT.fit(outcomes, guest)


@lru_cache(maxsize=1 << 16)
def nova_precheck(
    source: HostCpu, destination: HostCpu, guest: GuestCpu, *, nova: int, virt_type: str = "kvm"
) -> Fit:
    """Nova's verdict when `[workarounds] skip_cpu_compare_on_dest` is off."""
    if virt_type != "kvm":
        return Fit(Verdict.clear, "Without KVM, Nova compares no CPUs.")
    if destination.arch == "aarch64":
        return Fit(Verdict.clear, "On aarch64 Nova compares the destination only with itself.")
    old = nova < HYPERVISOR_COMPARE_SINCE
    comparer = with_host if old else with_hypervisor
    outcomes: dict[str | None, Outcome]
    if source.arch != destination.arch:
        outcomes = {None: _other_arch(source, destination)}
    elif not source.is_x86:
        outcomes = {None: _same_core(source, destination)}
    elif guest.mode == "custom":
        outcomes = {m: _answer(for_model(guest, m), destination, comparer) for m in guest.models}
    elif demand := for_cpu_info(source):
        outcomes = {None: _answer(demand, destination, comparer)}
    else:
        outcomes = {None: _without_cpu_info(source, destination, old)}
    return precheck(guest, old=old).fit(outcomes, guest)


def _answer(demand: Demand, destination: HostCpu, comparer: Comparer = with_hypervisor) -> Outcome:
    comparisons = [[comparer(destination, request.question)] for request in demand.requests]
    return demand.outcomes([destination], comparisons)[0]


def _named(source: HostCpu, destination: HostCpu, guest: GuestCpu, model: str) -> Outcome:
    unlike = None if _same_catalogues(source, destination) else source
    return _answer(for_model(guest, model, unlike), destination)


def _host_model(source: HostCpu, destination: HostCpu, guest: GuestCpu) -> Outcome:
    if demand := for_host_model(source, guest, alike=_same_catalogues(source, destination)):
        return _answer(demand, destination)
    needed = source.offered.edited(guest.required, guest.disabled | INVTSC)
    outcome = _other_vendor(source, destination) or flag_test(needed, destination.offered)
    if outcome.verdict is Verdict.blocked:
        return outcome
    hosts = "it" if destination.host_model else "both hosts"
    return unknown(
        "the facts do not show which flags KVM gives a guest on the source; "
        f"{DOMCAPABILITIES} on {hosts} would settle it"
    )


def _passthrough(source: HostCpu, destination: HostCpu, guest: GuestCpu) -> Outcome:
    if other := _other_vendor(source, destination):
        return other
    masked = guest.disabled | INVTSC
    pairs = [(source.offered, destination.offered)]
    if _same_catalogues(source, destination):
        views = zip(source.views, destination.views, strict=True)
        pairs = [(ours.offered, theirs.offered) for ours, theirs in views]
    forth = whichever(flag_test(a.edited(remove=masked), b) for a, b in pairs)
    back = whichever(flag_test(b.edited(remove=masked), a) for a, b in pairs)
    if forth.verdict is Verdict.blocked:
        return forth
    identical = "host-passthrough needs identical CPUs"
    models_differ = _differ(source.family_model, destination.family_model)
    if models_differ or _differ(source.signature, destination.signature):
        return blocked(f"{identical}, and these are {_numbers(source)} and {_numbers(destination)}")
    if back.verdict is Verdict.blocked:
        return blocked(f"{identical}, and only the destination has {listing(names(back.missing))}")
    if forth.verdict is back.verdict is Verdict.clear:
        return CLEAR
    return unknown(
        f"{identical}, and the facts do not show what KVM offers on each; "
        f"{DOMCAPABILITIES} on both hosts would settle it"
    )


def _without_cpu_info(source: HostCpu, destination: HostCpu, old: bool) -> Outcome:
    """What the pre-check must say whichever model the source's libvirt reports."""
    may_ask_qemu = any(view.asks_qemu for view in destination.views) and (
        destination.host_model is None or bool(destination.qemu_models)
    )
    if old or not may_ask_qemu:
        available = destination.own if old else destination.offered
        outcome = _other_vendor(source, destination) or whichever(
            flag_test(cpu_info(view), available) for view in source.views
        )
        if outcome.verdict is Verdict.blocked:
            return outcome
    return unknown(
        "the facts do not hold the model and flags that the source reports to Nova; "
        f"{CAPABILITIES} on the source would settle it"
    )


def _same_catalogues(one: HostCpu, other: HostCpu) -> bool:
    return one.catalogues_read == other.catalogues_read


def _differ(one: object, other: object) -> bool:
    return one is not None and other is not None and one != other


def _numbers(host: HostCpu) -> str:
    numbers = host.signature or host.family_model or ()
    return " ".join(f"{n} {v}" for n, v in zip(Signature._fields, numbers, strict=False))


def _other_vendor(source: HostCpu, destination: HostCpu) -> Outcome | None:
    if _differ(source.vendor, destination.vendor):
        return blocked(f"the CPU vendors differ ({source.vendor} and {destination.vendor})")
    return None


def _other_arch(source: HostCpu, destination: HostCpu) -> Outcome:
    return blocked(f"the architectures differ ({source.arch} and {destination.arch})")


def _same_core(source: HostCpu, destination: HostCpu) -> Outcome:
    """No catalogue has these CPUs' models. KVM gives a guest the host's own core, so it can move
    only to the same one."""
    settle = f"{CAPABILITIES} on both hosts would settle it"
    ours, theirs = source.platform.arm, destination.platform.arm
    if ours and theirs:
        same = "an Arm guest needs the same core"
        if any(map(_differ, ours[:2], theirs[:2])):
            return blocked(f"{same}, and these are {_core(ours)} and {_core(theirs)}")
        if any(map(_differ, ours[2:4], theirs[2:4])):
            revisions = (f"r{core.variant or 0}p{core.revision or 0}" for core in (ours, theirs))
            return blocked(f"{same}, and these are of the revisions {' and '.join(revisions)}")
        numbered = ours.part is not None and ours[:2] == theirs[:2]
        is_same = numbered or bool(ours.name and ours.name == theirs.name)
    else:
        is_same = source.arch != "aarch64" and source.descriptions == destination.descriptions
    if not is_same:
        return unknown(f"the facts do not show that the hosts have the same CPU; {settle}")
    if source.own.sure == destination.own.sure:
        return CLEAR
    # libvirt names fewer of the kernel's flags than the kernel does, so only like formats compare.
    differing = listing(names(source.own.sure ^ destination.own.sure))
    if source.formats != destination.formats:
        return unknown(f"the facts of only one host show {differing}; {settle}")
    if lacked := source.own.sure & ~destination.own.possible:
        return Outcome(Verdict.blocked, lacked)
    return unknown(
        f"only the destination has {differing}, which its KVM may be unable to hide; "
        "`openstack server migrate --live-migration` of one guest shows it"
    )


def _core(core: ArmCore) -> str:
    return core.name or f"part {core.part or 0:#x} of implementer {core.implementer or 0:#x}"


_PKU = mask("pku")
_PKRU_FIXED_IN = (5, 17)
_ZEN_1_AND_2 = 23


class Hazard(NamedTuple):
    id: str
    message: str
    source: str
    """Where it is documented."""
    confirmed: bool = True
    """False if it depends on a kernel version that was not given."""


def known_hazards(
    source: HostCpu,
    destination: HostCpu,
    guest: GuestCpu,
    *,
    source_kernel: str | None = None,
    destination_kernel: str | None = None,
) -> tuple[Hazard, ...]:
    """Hazards on one path. None of them is a proven blocker, and the list is not complete."""
    if not (source.is_x86 and destination.is_x86):
        return ()
    flags = guest_flags(guest, source.catalogues, source).sure
    found = []
    if _has(source, _PKU) and not flags & _PKU:
        found += _pkru(destination, parse_version(source_kernel), parse_version(destination_kernel))
    if _differ(source.vendor, destination.vendor):
        message = (
            f"A guest that booted on {source.vendor} keeps the mitigations and system call "
            f"instructions that it chose for that vendor, and may crash on {destination.vendor}. "
            "Keep each vendor in a pool or zone of its own."
        )
        reference = "libvirt's cpu-baseline, which refuses to mix vendors"
        found.append(Hazard("cross-vendor", message, reference))
    zen = destination.family_model and destination.family_model[0] == _ZEN_1_AND_2
    if zen and flags & XSAVES and destination.offered.sure & XSAVES:
        message = (
            "Guests have xsaves, which newer kernels turn off on AMD Zen 1 and 2, so they could "
            "not return to this host once it is patched. Add -xsaves and hard-reboot them first."
        )
        reference = "AMD erratum 1386; fix_erratum_1386 in Linux's arch/x86/kernel/cpu/amd.c"
        found.append(Hazard("zen-xsaves", message, reference))
    return tuple(found)


@lru_cache(maxsize=1 << 14)
def source_facts(source: HostCpu, guest: GuestCpu) -> tuple[object, ...]:
    """All that `known_hazards` reads of a source and its guest, to tell which are alike."""
    flags = guest_flags(guest, source.catalogues, source).sure
    return source.is_x86, source.vendor, _has(source, _PKU), flags & (_PKU | XSAVES)


def destination_facts(destination: HostCpu) -> tuple[object, ...]:
    """All that `known_hazards` reads of a destination."""
    offered, family = destination.offered, destination.family_model and destination.family_model[0]
    flags = offered.possible & _PKU, offered.sure & XSAVES
    return destination.is_x86, destination.vendor, family, flags


def _pkru(
    destination: HostCpu, source_kernel: Version, destination_kernel: Version
) -> list[Hazard]:
    if source_kernel >= _PKRU_FIXED_IN:
        return []
    leak = (
        "Before Linux 5.17, unless the fix is backported, the source's PKRU state leaks into "
        "guests whose CPU has no pku"
    )
    confirmed = is_older(source_kernel, _PKRU_FIXED_IN)
    if not destination.offered.possible & _PKU:
        message = f"{leak}. The destination has no pku, so they can fault there or lose data."
        return [Hazard("pkru-leak", message, "Linux commit ad856280ddea", confirmed)]
    if confirmed and destination_kernel >= _PKRU_FIXED_IN:
        message = (
            f"{leak}. The destination's newer kernel may refuse that state, and they then spin "
            "at 100% or lose data. Move one guest first and check it."
        )
        sources = "Linux commits ad856280ddea and 8647c52e9504; pve-kernel commit 1559d22f3510"
        return [Hazard("pkru-kernel-skew", message, sources)]
    return []


def _has(host: HostCpu, flag: int) -> bool:
    return bool((host.own.sure | host.offered.sure) & flag)
