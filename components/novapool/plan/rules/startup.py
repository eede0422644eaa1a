"""Whether nova-compute starts with a pool's CPU settings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from novapool.cpu import (
    GuestCpu,
    HostCpu,
    RejectedFlag,
    Startup,
    Verdict,
    check_startup,
    nearest_setting,
    rejected_flags,
)
from novapool.cpu.flags import listing
from novapool.cpu.startup import HYPERVISOR_COMPARE_SINCE
from novapool.plan.findings import Finding
from novapool.plan.model import Plan
from novapool.plan.rules.grouping import CpuSetting, cpu_settings
from novapool.plan.rules.rule import error, rule, warning


@rule("cpu-startup", remedy="Choose models that all of the hosts can run: `novapool baseline`.")
def cpu_startup(plan: Plan) -> Iterator[Finding]:
    """nova-compute exits at start unless its host can run every listed model with the extra
    flags."""
    for setting in cpu_settings(plan):
        if setting.guest.mode != "custom":
            continue
        reported: set[str] = set()
        for message, hosts in _unknown_models(plan, setting):
            reported.update(hosts)
            remedy = _remedy(plan, setting)
            yield error(f"{setting.label}: {message}", setting.models_at, hosts, remedy=remedy)
        causes: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
        for cpu, members in setting.cpus.items():
            startup = startup_of(plan, setting, cpu)
            if startup.verdict is Verdict.blocked and members[0] not in reported:
                causes[_explain(plan, setting, cpu, startup), startup.missing] += members
        if unread := [host for host in setting.unread if host not in reported]:
            for flag in fatal_flags(plan, setting):
                lack = f"libvirt has no CPU flag {flag.written!r}{_did_you_mean([flag.suggestion])}"
                causes[f"nova-compute would not start: {lack}", ()] += unread
        for (message, missing), hosts in causes.items():
            yield error(
                f"{setting.label}: {message}",
                setting.models_at,
                hosts,
                missing=missing,
                remedy=_remedy(plan, setting),
            )


@rule(
    "cpu-startup-unknown",
    remedy="Add the output of the named command to the hosts' `cpu`, or try one host first.",
)
def cpu_startup_unknown(plan: Plan) -> Iterator[Finding]:
    """Most descriptions of a CPU do not show everything that KVM offers, so they cannot prove
    that nova-compute starts."""
    for setting in cpu_settings(plan):
        if setting.guest.mode != "custom":
            continue
        failing = {host for _, hosts in _unknown_models(plan, setting) for host in hosts}
        causes: dict[str, list[str]] = defaultdict(list)
        for cpu, members in setting.cpus.items():
            startup = startup_of(plan, setting, cpu)
            if startup.verdict is Verdict.unknown and members[0] not in failing:
                causes[startup.reason.removesuffix(".")] += members
        for message, hosts in causes.items():
            yield warning(f"{setting.label}: {message}", setting.models_at, hosts)


def startup_of(plan: Plan, setting: CpuSetting, cpu: HostCpu) -> Startup:
    nova = plan.fleet.release.nova
    return check_startup(cpu, setting.guest, nova=nova, virt_type=setting.virt_type)


def as_yaml(guest: GuestCpu) -> str:
    """The lines of a fleet file that ask for this CPU, indented to follow a remedy."""
    models = ", ".join(guest.models)
    vcpu_type = f"[{models}]" if len(guest.models) > 1 else models or guest.mode
    return f"\n    vcpu_type: {vcpu_type}\n    cpu_extra_flags: [{', '.join(guest.extra_flags)}]"


def _unknown_models(plan: Plan, setting: CpuSetting) -> Iterator[tuple[str, list[str]]]:
    catalogues = plan.fleet.catalogues
    for model in setting.guest.models:
        if catalogues.canonical_model(model):
            continue
        # The catalogues hold only x86 models, and a distribution can add its own.
        strangers = [c for c in setting.cpus if c.is_x86 and model.lower() not in c.qemu_models]
        hosts = [host for cpu in strangers for host in setting.cpus[cpu]]
        if len(strangers) == len(setting.cpus):
            hosts += setting.unread
        if hosts or not setting.cpus:
            hint = _did_you_mean(catalogues.suggest_models(model))
            yield f"libvirt knows no CPU model {model!r}{hint}", hosts


def fatal_flags(plan: Plan, setting: CpuSetting) -> list[RejectedFlag]:
    """Misspellings that stop nova-compute on any x86 host. One that disables can slip through."""
    compared = setting.guest.mode == "custom" and setting.virt_type == "kvm"
    if not (compared and all(cpu.is_x86 for cpu in setting.cpus)):
        return []
    old = plan.fleet.release.nova < HYPERVISOR_COMPARE_SINCE
    rejected = rejected_flags(setting.guest, plan.fleet.catalogues)
    return [flag for flag in rejected if old or not flag.written.startswith("-")]


def _explain(plan: Plan, setting: CpuSetting, cpu: HostCpu, startup: Startup) -> str:
    """Nova stops at the first model that fails. Name the later ones too, to save a round."""
    guest, message = setting.guest, startup.reason.removesuffix(".")
    if misspelt := rejected_flags(guest, plan.fleet.catalogues):
        return message + _did_you_mean(flag.suggestion for flag in misspelt)
    later = guest.models[guest.models.index(startup.model) + 1 :] if startup.model else ()
    for model in later:
        alone = GuestCpu("custom", (model,), guest.extra_flags)
        result = check_startup(
            cpu, alone, nova=plan.fleet.release.nova, virt_type=setting.virt_type
        )
        if result.verdict is Verdict.blocked:
            lacks = f", for lack of {listing(result.missing)}" if result.missing else ""
            message += f"; {model} would fail too{lacks}"
    return message


def _remedy(plan: Plan, setting: CpuSetting) -> str:
    nearest = nearest_setting(setting.cpus, setting.guest, nova=plan.fleet.release.nova)
    if nearest is None or nearest == setting.guest or not nearest.models:
        return ""
    return (
        "Give these hosts a pool of their own, or use the nearest setting that starts on every "
        f"host of {setting.label}:{as_yaml(nearest)}"
    )


def _did_you_mean(names: Iterable[str | None]) -> str:
    near = " or ".join(filter(None, names))
    return f"; did you mean {near}?" if near else ""


RULES = (cpu_startup, cpu_startup_unknown)
