"""libvirt's two comparisons of a CPU definition with a host, and their three-valued answers.

`compare_hypervisor` follows virConnectCompareHypervisorCPU (qemuDomainCheckCPU), and
`compare_host` follows virConnectCompareCPU (x86Compute).
"""

from collections.abc import Callable, Iterable
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from novapool.base.data import intersection, union
from novapool.cpu.catalogue import QEMU_MAY_WAIVE, CpuModel, qemu_may_add
from novapool.cpu.description import QemuModel, is_versioned
from novapool.cpu.flags import Bounds, listing, names
from novapool.cpu.guest import GuestCpu
from novapool.cpu.host import HostCpu, View

DOMCAPABILITIES = "`virsh domcapabilities --virttype kvm`"
CAPABILITIES = "`virsh capabilities`"
BOTH_SIGNS = "Nova keeps either sign of a flag that is given with both, and so is unsure {about}"


class Verdict(StrEnum):
    clear = "clear"
    blocked = "blocked"
    unknown = "unknown"


WORST_FIRST = (Verdict.blocked, Verdict.unknown, Verdict.clear)


class Outcome(NamedTuple):
    """The result of one comparison, before it is put into words."""

    verdict: Verdict
    missing: int = 0
    """Flags that are proven to be lacking."""
    hidden: int = 0
    """Flags on which an unknown verdict hangs."""
    cause: str = ""
    """A clause for what flags do not explain."""

    def explain(self, subject: str, remedy: str) -> str:
        """A clause on why `subject`, a host, is blocked or cannot be judged."""
        if self.cause:
            return self.cause
        if self.verdict is Verdict.blocked:
            return f"{subject} lacks {listing(names(self.missing))}"
        flags = listing(names(self.hidden))
        return f"the facts do not show whether {subject} has {flags}; {remedy}"


CLEAR = Outcome(Verdict.clear)


def blocked(cause: str, missing: int = 0) -> Outcome:
    return Outcome(Verdict.blocked, missing, cause=cause)


def unknown(cause: str, hidden: int = 0) -> Outcome:
    return Outcome(Verdict.unknown, hidden=hidden, cause=cause)


def flag_test(needed: Bounds, available: Bounds) -> Outcome:
    """Whether one set of flags lies within another."""
    if missing := needed.sure & ~available.possible:
        return Outcome(Verdict.blocked, missing)
    if hidden := needed.possible & ~available.sure:
        return Outcome(Verdict.unknown, hidden=hidden)
    return CLEAR


def whichever(outcomes: Iterable[Outcome], doubt: str = "") -> Outcome:
    """What can be said when one of these is the truth, but it is not known which.

    `doubt` says why, and becomes the cause if their verdicts differ.
    """
    distinct = list(dict.fromkeys(outcomes))
    if len(distinct) == 1:
        return distinct[0]
    lacked = union(outcome.missing for outcome in distinct)
    if all(outcome.verdict is Verdict.blocked for outcome in distinct):
        by_flags = [outcome.missing for outcome in distinct if outcome.missing] or [0]
        cause = distinct[0].cause if all(outcome.cause for outcome in distinct) else ""
        return Outcome(Verdict.blocked, intersection(by_flags) or lacked, cause=cause)
    hidden = lacked | union(outcome.hidden for outcome in distinct)
    cause = next((outcome.cause for outcome in distinct if outcome.cause), "")
    if doubt and len({outcome.verdict for outcome in distinct}) > 1:
        about = f"about {listing(names(hidden))}" if hidden else f"on whether {cause}"
        cause = doubt.format(about=about)
    elif cause and not any(e.cause == cause and e.verdict is Verdict.unknown for e in distinct):
        cause = f"it may be that {cause}; {DOMCAPABILITIES} on the host would settle it"
    return unknown(cause, hidden)


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    """What can be said when all of these must pass: the first blocked, or else unknown."""
    return min(outcomes, key=lambda outcome: WORST_FIRST.index(outcome.verdict), default=CLEAR)


OWN_MAP = "a copy of the host's /usr/share/libvirt/cpu_map as the fleet's CPU map would settle it"


class Request(NamedTuple):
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


def compare_model(
    host: HostCpu,
    guest: GuestCpu,
    model: str,
    compare: Callable[[HostCpu, Request], Outcome] = compare_hypervisor,
) -> Outcome:
    """One model of a setting, with the setting's extra flags."""
    requests = (Request(model, *reading) for reading in guest.readings())
    return whichever((compare(host, request) for request in requests), BOTH_SIGNS)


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
    if listed or all(other.catalogue.model(model) for other in host.views):
        return None
    if view.catalogue.model(model) and not host.qemu_models:
        return None
    if host.qemu_models or len(host.views) > 1:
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
    opinion = host.qemu_opinions.get(request.model.lower())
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


def _by_blockers(
    view: View, model: CpuModel | None, opinion: QemuModel, request: Request
) -> Outcome:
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
    view: View, model: CpuModel | None, request: Request, by_flags: Outcome, only_disables: bool
) -> Outcome:
    """Allow for each answer that QEMU could give, when the facts do not hold its answer."""
    if model is None or (model.compat and not only_disables):
        return by_flags
    certain = model.features & ~_waived(view)
    if model.compat:
        could_be_usable = not certain & ~view.offered.possible
        return whichever([by_flags, CLEAR]) if could_be_usable else by_flags
    at_most = model.features | qemu_may_add(model.name)
    needed = Bounds(certain, at_most).edited(request.required, request.disabled)
    return whichever([by_flags, flag_test(needed, view.offered)])


def _waived(view: View) -> int:
    return QEMU_MAY_WAIVE | view.catalogue.vmx_details
