"""libvirt's two comparisons of a CPU definition with a host, and their three-valued answers.

`compare_hypervisor` follows virConnectCompareHypervisorCPU (qemuDomainCheckCPU), and
`compare_host` follows virConnectCompareCPU (x86Compute). Each first settles all that does not
depend on the request's flags, as a `Comparison`, which then answers any number of requests.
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

    @property
    def question(self) -> "Question":
        only_disables = not self.required and self.listed is None
        return Question(self.model, self.vendor, only_disables, bool(self.disabled))


class Question(NamedTuple):
    """A request without its flags."""

    model: str
    vendor: str | None
    only_disables: bool
    disables: bool


class Naming(NamedTuple):
    """What follows from a flag that a catalogue has no name for."""

    label: str
    blocks: bool
    """False if the host's own libvirt may know more names."""
    catalogued: int


class Terms(NamedTuple):
    """The terms on which a host takes a model, besides having the flags that are asked for."""

    lacked: int
    """The model's flags that must be disabled."""
    hidden: int = 0
    """The model's flags that the host is not known to have."""
    naming: Naming | None = None
    """Given where libvirt compares flags itself, and so reads their names and the listed ones."""
    doubt: Outcome = CLEAR
    """The answer if the flags pass."""
    overruling: Outcome | None = None
    """The answer unless a flag is missing."""

    def outcome(self, available: Bounds, known: int, request: Request) -> Outcome:
        _, sure, disabled, _, listed, _ = request
        possible = sure
        if listed and self.naming:
            sure, possible = sure | listed.sure, possible | listed.possible
        missing = (sure & ~available.possible | self.lacked) & ~disabled
        if self.naming and (strange := (sure | disabled) & ~known):
            cause = _no_such_flag(self.naming.label, strange)
            if self.naming.blocks and request.measured:
                return Outcome(Verdict.blocked, missing | strange & ~disabled, 0, cause)
            if self.naming.blocks:
                # A name that a person wrote and no libvirt knows is a misspelling, not a lack.
                return blocked(cause, strange & request.required & self.naming.catalogued)
            if not missing:
                return unknown(f"{cause}, but the host's may; {OWN_MAP}", strange)
        if missing:
            return Outcome(Verdict.blocked, missing)
        if self.overruling:
            return self.overruling
        if hidden := (possible & ~available.sure | self.hidden) & ~disabled:
            return Outcome(Verdict.unknown, hidden=hidden)
        return self.doubt


Answers = tuple[Terms | Outcome, ...]
"""One of these holds, and it is not known which. An outcome holds whatever the flags."""


class Reading(NamedTuple):
    """A comparison by one of the catalogues that may be the host's."""

    available: Bounds
    known_flags: int
    answers: Answers


class Comparison(NamedTuple):
    """A host, ready for any request with one question."""

    readings: tuple[Reading, ...]
    doubt: str

    @property
    def at_issue(self) -> int:
        """Requests that differ in none of these flags have one outcome."""
        flags = 0
        for available, known, answers in self.readings:
            for answer in answers:
                if isinstance(answer, Terms):
                    flags |= ~(available.sure & known) | answer.lacked | answer.hidden
        return flags

    def outcome(self, request: Request) -> Outcome:
        outcomes = []
        for available, known, answers in self.readings:
            outcome = None
            for answer in answers:
                if isinstance(answer, Terms):
                    answer = answer.outcome(available, known, request)
                outcome = whichever((outcome, answer)) if outcome else answer
            assert outcome
            outcomes.append(outcome)
        first = outcomes[0]
        return first if first == outcomes[-1] else _between(first, outcomes[-1], self.doubt)


@lru_cache(maxsize=4096)
def _between(older: Outcome, newer: Outcome, doubt: str) -> Outcome:
    return whichever((older, newer), doubt)


Comparer = Callable[[HostCpu, Question], Comparison]


@lru_cache(maxsize=1 << 16)
def with_hypervisor(host: HostCpu, question: Question) -> Comparison:
    readings = (
        Reading(view.offered, view.known_flags, _shared(_hypervisor(host, view, question)))
        for view in host.views
    )
    return Comparison(tuple(readings), _views_disagree(host))


@lru_cache(maxsize=1 << 16)
def with_host(host: HostCpu, question: Question) -> Comparison:
    def answers(view: View) -> Answers:
        refusal = _name_problem(host, view, question.model)
        return _shared((refusal or _by_flags(host, view, view.own, question),))

    readings = (Reading(view.own, view.known_flags, answers(view)) for view in host.views)
    return Comparison(tuple(readings), _views_disagree(host))


def compare_hypervisor(host: HostCpu, request: Request) -> Outcome:
    return with_hypervisor(host, request.question).outcome(request)


def compare_host(host: HostCpu, request: Request) -> Outcome:
    return with_host(host, request.question).outcome(request)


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
    outcomes = (_name_problem(host, view, model) or judge(view) for view in host.views)
    return whichever(outcomes, _views_disagree(host))


def _views_disagree(host: HostCpu) -> str:
    return _disagreement(host.views[0].catalogue.label, host.views[-1].catalogue.label)


@lru_cache(maxsize=64)
def _disagreement(older: str, newer: str) -> str:
    return (
        f"the catalogues of {older} and {newer}, between which the host's libvirt lies, "
        f"disagree {{about}}; {OWN_MAP}"
    )


@lru_cache(maxsize=4096)
def _no_such_flag(label: str, flags: int) -> str:
    return f"{label} has no CPU flag {listing(names(flags))}"


@lru_cache(maxsize=1 << 14)
def _shared(answers: Answers) -> Answers:
    """Many hosts give the same answers, which are then kept once."""
    return answers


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


def _hypervisor(host: HostCpu, view: View, question: Question) -> Answers:
    if refusal := _name_problem(host, view, question.model):
        return (refusal,)
    if view.asks_qemu:
        model = host.definition(question.model, view)
        if host.host_model is None:
            by_flags = _by_flags(host, view, view.offered, question)
            return by_flags, *_without_qemu(view, model, question)
        opinion = host.qemu_opinions.get(question.model.lower())
        if opinion and opinion.usable is not None:
            if opinion.usable and question.only_disables:
                return (CLEAR,)
            if not (model and model.compat):
                return (_by_blockers(view, model, opinion, question),)
    return (_by_flags(host, view, view.offered, question),)


def _by_flags(host: HostCpu, view: View, available: Bounds, question: Question) -> Terms | Outcome:
    if question.vendor and host.vendor and question.vendor != host.vendor:
        return blocked(f"the CPU vendors differ ({question.vendor} and {host.vendor})")
    model, doubt = host.definition(question.model, view), CLEAR
    if model is None:
        doubt = unknown(f"no catalogue defines {question.model}; {OWN_MAP}")
    elif question.vendor and not host.vendor:
        doubt = unknown(f"the host's vendor is not known; run {DOMCAPABILITIES}")
    is_sure = host.catalogue_is_exact or len(host.views) > 1
    naming = Naming(view.catalogue.label, is_sure, host.catalogues.newest.flags)
    features = model.features if model else 0
    return Terms(features & ~available.possible, features & ~available.sure, naming, doubt)


def _by_blockers(
    view: View, model: CpuModel | None, opinion: QemuModel, question: Question
) -> Terms:
    if opinion.usable or opinion.blockers:
        return Terms(opinion.blockers)
    # The file is from a libvirt that does not print blockers.
    lacked = (model.features if model else 0) & ~view.offered.possible
    cause = f"QEMU calls {opinion.name} unusable without naming the flags"
    outcome = blocked(cause, lacked)
    if question.disables:
        outcome = unknown(f"{cause}; from libvirt 10.9 on, {DOMCAPABILITIES} names them")
    return Terms(lacked & ~_waived(view), overruling=outcome)


def _without_qemu(view: View, model: CpuModel | None, question: Question) -> Answers:
    """What else QEMU could answer, when the facts do not hold its answer."""
    if model is None or (model.compat and not question.only_disables):
        return ()
    lacked = model.features & ~_waived(view) & ~view.offered.possible
    if model.compat:
        return () if lacked else (CLEAR,)
    return (Terms(lacked, (model.features | qemu_may_add(model.name)) & ~view.offered.sure),)


def _waived(view: View) -> int:
    return QEMU_MAY_WAIVE | view.catalogue.vmx_details
