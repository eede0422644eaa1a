"""libvirt's two comparisons of a CPU definition with a host.

`compare_hypervisor` follows virConnectCompareHypervisorCPU (qemuDomainCheckCPU), and
`compare_host` follows virConnectCompareCPU (x86Compute).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from novapool.cpu import families
from novapool.cpu.catalogue import Model
from novapool.cpu.description import QemuModel
from novapool.cpu.flags import Bounds, listing, mask, names
from novapool.cpu.host import HostCpu, View
from novapool.cpu.spelling import is_versioned
from novapool.cpu.verdict import (
    CLEAR,
    DOMCAPABILITIES,
    Outcome,
    Verdict,
    blocked,
    flag_test,
    unknown,
    whichever,
    worst,
)

# libvirt's map puts these in models, yet QEMU can call the model usable without them.
_QEMU_MAY_WAIVE = (
    families.SVM
    | families.ARCH_CAPABILITIES
    | mask("monitor acpi invtsc mpx rdtscp succor overflow-recov arch-capabilities")
)
# The reverse: QEMU's definitions of these families have flags that the map leaves out.
_QEMU_MAY_NEED = {
    "Haswell": mask("abm f16c rdrand"),
    "Broadwell": mask("abm f16c rdrand"),
    "Skylake-Server": mask("pku clflushopt"),
    "Cascadelake": mask("pku arch-capabilities ibrs-all mds-no rdctl-no skip-l1dfl-vmentry"),
    "Cooperlake": mask("avx-vnni"),
    "Snowridge": mask("mpx"),
    "EPYC": mask("npt nrip-save"),
    "Dhyana": mask("npt nrip-save"),
    "Opteron_G4": mask("npt nrip-save"),
    "Opteron_G5": mask("npt nrip-save"),
    "phenom": mask("abm npt pdpe1gb sse4a"),
    "core": mask("ss"),
    "n270": mask("ss"),
}


@dataclass(frozen=True, slots=True)
class Request:
    """The `<cpu>` element that libvirt is asked about."""

    model: str
    required: int = 0
    disabled: int = 0
    vendor: str | None = None
    listed: Bounds | None = None
    """The flags of a host-style element. They carry no policy, and only the flag test sees them."""


@lru_cache(maxsize=1 << 16)
def compare_hypervisor(host: HostCpu, request: Request) -> Outcome:
    return across_views(host, request.model, lambda view: _hypervisor(host, view, request))


def compare_host(host: HostCpu, request: Request) -> Outcome:
    return across_views(host, request.model, lambda view: _by_flags(host, view, view.own, request))


def across_views(host: HostCpu, model: str, judge: Callable[[View], Outcome]) -> Outcome:
    """Judge by each catalogue that may be the host's, once the model's name is accepted."""
    labels = " and ".join(view.catalogue.label for view in host.views)
    return whichever(
        (_name_problem(host, view, model) or judge(view) for view in host.views),
        f"the catalogues of {labels}, between which the host's libvirt lies, disagree {{about}}; "
        "a copy of its /usr/share/libvirt/cpu_map as the fleet's CPU map would settle it",
    )


def _name_problem(host: HostCpu, view: View, model: str) -> Outcome | None:
    listed = model.lower() in host.qemu_models
    if host.catalogue_is_exact:
        # Distributions backport models, but none has backported the versioned names.
        backported = listed and (view.asks_qemu or not is_versioned(model))
        if view.catalogue.model(model) or backported:
            return None
        return blocked(f"{view.catalogue.label} has no CPU model {model}")
    if listed or all(each.catalogue.model(model) for each in host.views):
        return None
    if host.qemu_models:
        return blocked(f"the host's libvirt has no CPU model {model}")
    if view.catalogue.model(model):
        return None
    if len(host.views) > 1:
        return blocked(f"the host's libvirt has no CPU model {model}")
    return unknown(
        f"the host's libvirt has no catalogue here, and may or may not know {model}; "
        f"{DOMCAPABILITIES} on the host would settle it"
    )


def _hypervisor(host: HostCpu, view: View, request: Request) -> Outcome:
    by_flags = _by_flags(host, view, view.offered, request)
    if not view.asks_qemu:
        return by_flags
    model = host.definition(request.model, view)
    only_disables = not request.required and request.listed is None
    if host.host_model is None:
        return _without_qemu(view, model, request, by_flags, only_disables)
    qemu = host.qemu_models.get(request.model.lower())
    if qemu is None or qemu.usable is None:
        return by_flags
    if qemu.usable and only_disables:
        return CLEAR
    if model and model.compat:
        return by_flags
    return _by_blockers(view, model, qemu, request)


def _by_flags(host: HostCpu, view: View, available: Bounds, request: Request) -> Outcome:
    if request.vendor and host.vendor and request.vendor != host.vendor:
        return blocked(f"the CPU vendors differ ({request.vendor} and {host.vendor})")
    listed = request.listed or Bounds(0, 0)
    if strange := (request.required | request.disabled | listed.sure) & ~view.known_flags:
        lacked = strange & ~request.disabled if not strange & ~_named_anywhere(host) else 0
        cause = f"{view.catalogue.label} has no CPU flag {listing(names(strange))}"
        if not host.catalogue_is_exact and len(host.views) == 1:
            return unknown(f"{cause}, and the host's own libvirt has no catalogue here", strange)
        return blocked(cause, lacked)
    model = host.definition(request.model, view)
    needed = listed.edited(request.required | (model.features if model else 0), request.disabled)
    outcome = flag_test(needed, available)
    if model is None:
        return worst([outcome, unknown(f"no catalogue defines {request.model}; {_OWN_MAP}")])
    if request.vendor and not host.vendor:
        return worst([outcome, unknown(f"the host's vendor is not known; run {DOMCAPABILITIES}")])
    return outcome


_OWN_MAP = "a copy of the host's /usr/share/libvirt/cpu_map as the fleet's CPU map would settle it"


def _named_anywhere(host: HostCpu) -> int:
    return host.catalogues.newest.flags


def _by_blockers(view: View, model: Model | None, qemu: QemuModel, request: Request) -> Outcome:
    extras = flag_test(Bounds(request.required, request.required), view.offered)
    blockers = qemu.blockers
    if not qemu.usable and not blockers:
        # The file is from a libvirt that does not print blockers.
        lacked = (model.features if model else 0) & ~view.offered.possible
        blockers = lacked & ~_waived(view)
        if not blockers & ~request.disabled and extras.verdict is not Verdict.blocked:
            cause = f"QEMU calls {qemu.name} unusable without naming the flags"
            if request.disabled:
                return unknown(f"{cause}; from libvirt 10.9 on, {DOMCAPABILITIES} names them")
            return blocked(cause, lacked)
    if missing := blockers & ~request.disabled | extras.missing:
        return Outcome(Verdict.blocked, missing)
    return extras


def _without_qemu(
    view: View, model: Model | None, request: Request, by_flags: Outcome, only_disables: bool
) -> Outcome:
    """Allow for each answer that QEMU could give, when the facts do not hold its answer."""
    if model is None or (model.compat and not only_disables):
        return by_flags
    certain = model.features & ~_waived(view)
    if model.compat:
        could_be_usable = not certain & ~view.offered.possible
        return whichever([by_flags, CLEAR]) if could_be_usable else by_flags
    extra = next((f for name, f in _QEMU_MAY_NEED.items() if model.name.startswith(name)), 0)
    needed = Bounds(certain, model.features | extra).edited(request.required, request.disabled)
    return whichever([by_flags, flag_test(needed, view.offered)])


def _waived(view: View) -> int:
    return _QEMU_MAY_WAIVE | view.catalogue.vmx_details
