"""Whether nova-compute starts: the libvirt driver's `_check_cpu_compatibility`."""

from functools import lru_cache
from typing import NamedTuple

from novapool.cpu.compare import (
    CAPABILITIES,
    CLEAR,
    DOMCAPABILITIES,
    Outcome,
    Verdict,
    across_views,
    compare_host,
    compare_model,
    worst,
)
from novapool.cpu.flags import names
from novapool.cpu.guest import GuestCpu
from novapool.cpu.host import HostCpu

NEWEST_NOVA = 34
# Before this release (2023.1) Nova compares with the host's own CPU, not with KVM's.
HYPERVISOR_COMPARE_SINCE = 27


class Startup(NamedTuple):
    verdict: Verdict
    reason: str
    model: str | None = None
    """The first model that fails, as it was written. None if no single model is at fault."""
    missing: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    """The flags on which an unknown verdict hangs."""


class UsableModels(NamedTuple):
    """The models with which nova-compute would start, and those for which it cannot be told."""

    usable: tuple[str, ...]
    unknown: tuple[str, ...]


@lru_cache(maxsize=1 << 16)
def check_startup(
    host: HostCpu, guest: GuestCpu, *, nova: int, virt_type: str = "kvm", compares: bool = True
) -> Startup:
    """Run the check of the last Nova with the major version `nova`.

    Without KVM, or where a workaround turns `compares` off, only the models' names must be known.
    """
    if fault := setting_fault(guest):
        return Startup(Verdict.blocked, f"nova-compute would not start: {fault}.")
    if guest.mode != "custom":
        return Startup(Verdict.clear, "Nova compares no CPU at start-up under this setting.")
    if host.arch == "aarch64":
        return Startup(Verdict.clear, "On aarch64 Nova compares the host only with itself.")
    if not host.is_x86:
        return Startup(
            Verdict.unknown,
            f"Models are catalogued for x86 only, and this host is {host.arch}; "
            "`virsh hypervisor-cpu-compare` on the host would settle it.",
        )
    compares, old = compares and virt_type == "kvm", nova < HYPERVISOR_COMPARE_SINCE
    steps = {model: _model_outcome(host, guest, model, nova, compares) for model in guest.models}
    outcome = worst(steps.values())
    if outcome.verdict is Verdict.clear:
        return Startup(Verdict.clear, "Every model passes Nova's start-up check.")
    model = next(name for name, step in steps.items() if step is outcome)
    remedy = f"{CAPABILITIES if old else DOMCAPABILITIES} on the host would settle it"
    lead = "would not" if outcome.verdict is Verdict.blocked else "may not"
    reason = f"nova-compute {lead} start with {model}: "
    reason += outcome.explain("the host", remedy)
    return Startup(
        outcome.verdict, f"{reason}.", model, names(outcome.missing), names(outcome.hidden)
    )


@lru_cache(maxsize=1024)
def usable_models(
    host: HostCpu, *, nova: int = NEWEST_NOVA, among: frozenset[str] | None = None
) -> UsableModels:
    """Judge every model that the host's libvirt may know, each alone and without extra flags.

    `among` spares the work for other models.
    """
    if not host.is_x86:
        return UsableModels((), tuple(model.name for model in host.qemu_models.values()))
    known = {key: m.name for view in host.views[::-1] for key, m in view.catalogue.models.items()}
    known = known | {key: m.name for key, m in host.qemu_models.items() if key not in known}
    bare = GuestCpu("custom")
    models = (model for model in known.values() if among is None or model in among)
    verdicts = {m: _model_outcome(host, bare, m, nova, True).verdict for m in models}
    return UsableModels(
        tuple(model for model, verdict in verdicts.items() if verdict is Verdict.clear),
        tuple(model for model, verdict in verdicts.items() if verdict is Verdict.unknown),
    )


def setting_fault(guest: GuestCpu) -> str | None:
    """Why Nova refuses the setting on any host. Only a nova.conf can say this, and no fleet."""
    if guest.mode != "custom" and guest.models:
        return f"cpu_models is set, but cpu_mode is {guest.mode} and not custom"
    if guest.mode == "custom" and not guest.models:
        return "cpu_mode is custom, but cpu_models is empty"
    return None


def _model_outcome(
    host: HostCpu, guest: GuestCpu, model: str, nova: int, compares: bool
) -> Outcome:
    if not compares:
        return across_views(host, model, lambda _: CLEAR)
    if nova < HYPERVISOR_COMPARE_SINCE:
        return compare_model(host, guest, model, compare_host)
    return compare_model(host, guest, model)
