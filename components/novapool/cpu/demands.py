"""What a running guest asks of a destination's CPU, and the verdict that the answers add up to.

One pair of hosts and a whole fleet are judged from the same demands.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from novapool.base.data import union
from novapool.cpu.compare import (
    BOTH_SIGNS,
    CAPABILITIES,
    CLEAR,
    DOMCAPABILITIES,
    Comparison,
    Outcome,
    Request,
    Verdict,
    unknown,
    whichever,
    worst,
)
from novapool.cpu.flags import DROPPED_FROM_MODELS, INVTSC, NOT_IN_CPU_INFO, Bounds, listing, names
from novapool.cpu.guest import GuestCpu
from novapool.cpu.host import HostCpu, View

_SOURCE_UNSURE = "the catalogues around the source's libvirt disagree {about}"


class Demand(NamedTuple):
    requests: tuple[Request, ...]
    """libvirt is asked one of these, and `doubt` says why it is not known which."""
    doubt: str
    carried: int = 0
    """Flags that the source's libvirt, unlike the destination's, may count as the model's."""

    def outcomes(
        self, destinations: Sequence[HostCpu], comparisons: Sequence[Iterable[Comparison]]
    ) -> list[Outcome]:
        """Given, for each request, each destination's comparison."""
        found, *others = (
            [comparison.outcome(request) for comparison in each]
            for request, each in zip(self.requests, comparisons, strict=True)
        )
        if others:
            found = [
                each[0] if len(set(each)) == 1 else whichever(each, self.doubt)
                for each in zip(found, *others, strict=True)
            ]
        for at, destination in enumerate(destinations) if self.carried else ():
            unsure = self.carried & ~destination.offered.sure
            if unsure and found[at].verdict is Verdict.clear:
                found[at] = _carried(self.requests[0].model, unsure)
        return found


@lru_cache(maxsize=1024)
def _carried(model: str, flags: int) -> Outcome:
    return unknown(
        f"the source's libvirt may count {listing(names(flags))} as part of {model}, and the "
        "destination is not known to have it; `virsh dumpxml` shows whether a guest does",
        flags,
    )


def for_model(guest: GuestCpu, model: str, unlike: HostCpu | None = None) -> Demand:
    """`unlike` is the source, if the destination has other catalogues."""
    requests = tuple(Request(model, *reading) for reading in guest.readings())
    if unlike is None:
        return Demand(requests, BOTH_SIGNS)
    defined = ((unlike.definition(model, view), view) for view in unlike.views)
    in_model = union(found.features & view.offered.possible for found, view in defined if found)
    return Demand(requests, BOTH_SIGNS, in_model & DROPPED_FROM_MODELS & ~guest.disabled)


def for_host_model(source: HostCpu, guest: GuestCpu, *, alike: bool) -> Demand | None:
    """The model and flags that libvirt puts in place of host-model when a guest starts, if the
    facts show them. `alike` says that both hosts have the same catalogues."""
    if not (frozen := source.host_model) or frozen.hidden:
        return None
    requests = []
    for view in source.views:
        has, lacks = frozen.present & ~INVTSC, frozen.disabled
        if not alike:
            # The two hosts may expand the model's name differently, so spell out what differs.
            has |= DROPPED_FROM_MODELS & view.offered.sure
            lacks |= DROPPED_FROM_MODELS & ~view.offered.possible
        for required, disabled in guest.readings():
            flags = (has | required) & ~disabled, (lacks | disabled) & ~required
            requests.append(Request(frozen.model or "", *flags, source.vendor, measured=True))
    doubt = BOTH_SIGNS if guest.required & guest.disabled else _SOURCE_UNSURE
    return Demand(tuple(dict.fromkeys(requests)), doubt)


def for_cpu_info(source: HostCpu) -> Demand | None:
    """The source's own CPU as Nova stores it, if the facts show that."""
    if not (model := source.reported_model):
        return None
    requests = (
        Request(model, vendor=source.vendor, listed=cpu_info(view), measured=True)
        for view in source.views
    )
    return Demand(tuple(dict.fromkeys(requests)), _SOURCE_UNSURE)


def cpu_info(view: View) -> Bounds:
    kept = view.known_flags & ~NOT_IN_CPU_INFO
    return Bounds(view.own.sure & kept, view.own.possible & kept)


class Fit(NamedTuple):
    """A verdict. It is put into words only when asked, as few of a fleet's are ever shown."""

    verdict: Verdict
    judge: str
    """Who refuses. Without a `subject`, the whole reason."""
    subject: str = ""
    """The model or mode that is refused."""
    outcome: Outcome = CLEAR
    lacked: int = 0
    remedy: str = ""

    @property
    def missing(self) -> tuple[str, ...]:
        """The flags that the destination is proven to lack, for any of the models."""
        return names(self.lacked)

    @property
    def reason(self) -> str:
        if not self.subject:
            return self.judge
        verb = "would refuse" if self.verdict is Verdict.blocked else "may refuse"
        reason = f"{self.judge} {verb} a guest with {self.subject}: "
        reason += self.outcome.explain("the destination", self.remedy)
        if more := self.lacked & ~self.outcome.missing:
            reason += f"; for later models it also lacks {listing(names(more))}"
        return f"{reason}."


class Judge(NamedTuple):
    name: str
    remedy: str

    def fit(self, outcomes: Mapping[str | None, Outcome], guest: GuestCpu) -> Fit:
        """From the outcome for each of the guest's models, or from one under None."""
        if len(outcomes) == 1:
            ((model, outcome),) = outcomes.items()
            lacked = outcome.missing
        else:
            outcome = worst(outcomes.values())
            model = next((name for name, other in outcomes.items() if other is outcome), None)
            lacked = union(other.missing for other in outcomes.values())
        if outcome.verdict is Verdict.clear:
            return Fit(Verdict.clear, f"{self.name} finds no blocker in the CPU.")
        return Fit(outcome.verdict, self.name, model or guest.mode, outcome, lacked, self.remedy)


LIBVIRT = Judge("libvirt", f"{DOMCAPABILITIES} on it would settle it")


def precheck(guest: GuestCpu, *, old: bool) -> Judge:
    """`old` is for a Nova that compares with the destination's own CPU, and not with KVM's."""
    name = "Nova's pre-check"
    if guest.mode != "custom":
        name += ", which compares the source host's own CPU and not the guest's,"
    return Judge(name, f"{CAPABILITIES if old else DOMCAPABILITIES} on it would settle it")
