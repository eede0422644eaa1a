"""libvirt's two comparisons of a CPU definition with a host.

`compare_hypervisor` follows virConnectCompareHypervisorCPU (qemuDomainCheckCPU), and
`compare_host` follows virConnectCompareCPU (x86Compute).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from novapool.cpu import qemu
from novapool.cpu.catalogue import Model
from novapool.cpu.description import QemuModel
from novapool.cpu.flags import Bounds, listing, names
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

OWN_MAP = "a copy of the host's /usr/share/libvirt/cpu_map as the fleet's CPU map would settle it"


@dataclass(frozen=True, slots=True)
class Request:
    """The `<cpu>` element that libvirt is asked about."""

    model: str
    required: int = 0
    disabled: int = 0
    vendor: str | None = None
    listed: Bounds | None = None
    """The flags of a host-style element. They carry no policy, and only the flag test sees them."""
    measured: bool = False
    """It describes another host, as opposed to a setting."""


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
        + OWN_MAP,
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
    opinion = host.qemu_models.get(request.model.lower())
    if opinion is None or opinion.usable is None:
        return by_flags
    if opinion.usable and only_disables:
        return CLEAR
    if model and model.compat:
        return by_flags
    return _by_blockers(view, model, opinion, request)


def _by_flags(host: HostCpu, view: View, available: Bounds, request: Request) -> Outcome:
    if request.vendor and host.vendor and request.vendor != host.vendor:
        return blocked(f"the CPU vendors differ ({request.vendor} and {host.vendor})")
    listed = request.listed or Bounds(0, 0)
    model = host.definition(request.model, view)
    needed = listed.edited(request.required | (model.features if model else 0), request.disabled)
    outcome = flag_test(needed, available)
    if strange := (request.required | request.disabled | listed.sure) & ~view.known_flags:
        cause = f"{view.catalogue.label} has no CPU flag {listing(names(strange))}"
        if host.catalogue_is_exact or len(host.views) > 1:
            if request.measured:
                return blocked(cause, outcome.missing | strange & ~request.disabled)
            # A name that a person wrote and no libvirt knows is a misspelling, not a lack.
            return blocked(cause, strange & request.required & host.catalogues.newest.flags)
        outcome = worst([unknown(f"{cause}, but the host's may; {OWN_MAP}", strange), outcome])
    if model is None:
        return worst([outcome, unknown(f"no catalogue defines {request.model}; {OWN_MAP}")])
    if request.vendor and not host.vendor:
        return worst([outcome, unknown(f"the host's vendor is not known; run {DOMCAPABILITIES}")])
    return outcome


def _by_blockers(view: View, model: Model | None, opinion: QemuModel, request: Request) -> Outcome:
    extras = flag_test(Bounds(request.required, request.required), view.offered)
    blockers = opinion.blockers
    if not opinion.usable and not blockers:
        # The file is from a libvirt that does not print blockers.
        lacked = (model.features if model else 0) & ~view.offered.possible
        blockers = lacked & ~_waived(view)
        if not blockers & ~request.disabled and extras.verdict is not Verdict.blocked:
            cause = f"QEMU calls {opinion.name} unusable without naming the flags"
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
    at_most = model.features | qemu.may_add(model.name)
    needed = Bounds(certain, at_most).edited(request.required, request.disabled)
    return whichever([by_flags, flag_test(needed, view.offered)])


def _waived(view: View) -> int:
    return qemu.MAY_WAIVE | view.catalogue.vmx_details
