"""Rules on the guests' CPUs: whether nova-compute starts with them, and how guests then fare."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from novapool.base.data import grouped
from novapool.base.words import name_some
from novapool.cpu import (
    GuestCpu,
    GuestProfile,
    HostCpu,
    RejectedFlag,
    Startup,
    Verdict,
    check_startup,
    conflicting_flags,
    foreign_models,
    guest_profile,
    model_for_traits,
    nearest_setting,
    poorest_first,
    rejected_flags,
    reported_traits,
    shadowed_models,
    trait_flags,
    unmigratable_flags,
)
from novapool.cpu.flags import listing, mask, names
from novapool.cpu.guest import flag_name
from novapool.cpu.startup import HYPERVISOR_COMPARE_SINCE, setting_fault
from novapool.fleet.schema import Flavor
from novapool.plan.model import Plan, per_plan
from novapool.rules.grouping import (
    CpuSetting,
    cpu_settings,
    hosts_by_cpu,
    pools_label,
    without_flags,
)
from novapool.rules.model import Found, rule
from novapool.rules.startup import without_kvm


@rule(
    "cpu-startup",
    "error",
    remedy="Choose models that all of the hosts can run: `novapool baseline`.",
    policy="mandatory",
)
def cpu_startup(plan: Plan) -> Iterator[Found]:
    """nova-compute exits at start unless its host can run every listed model with the extra
    flags, and its pod does not start without the KVM that `virt_type` asks for."""
    yield from without_kvm(plan)
    for setting in cpu_settings(plan):
        if fault := setting_fault(setting.guest):
            message = f"{setting.label}: nova-compute would not start: {fault}"
            remedy = "Set `cpu_mode = custom` with `cpu_models`, or another mode without them."
            yield Found(message, setting.models_at, setting.hosts, remedy=remedy)
        if fault or setting.guest.mode != "custom":
            continue
        reported: set[str] = set()
        for message, hosts in _unknown_models(plan, setting):
            reported.update(hosts)
            remedy = _remedy(plan, setting)
            yield Found(f"{setting.label}: {message}", setting.models_at, hosts, remedy=remedy)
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
            yield Found(
                f"{setting.label}: {message}",
                setting.models_at,
                hosts,
                missing=missing,
                remedy=_remedy(plan, setting),
                cause=without_flags(message, missing),
            )


@rule(
    "cpu-startup-unknown",
    "warning",
    remedy="Add the output of the named command to the hosts' `cpu`, or try one host first.",
    policy="mandatory",
)
def cpu_startup_unknown(plan: Plan) -> Iterator[Found]:
    """Most descriptions of a CPU do not show everything that KVM offers, so they cannot prove
    that nova-compute starts."""
    for setting in cpu_settings(plan):
        if setting.guest.mode != "custom":
            continue
        failing = {host for _, hosts in _unknown_models(plan, setting) for host in hosts}
        causes = defaultdict[str, list[str]](list)
        for cpu, members in setting.cpus.items():
            startup = startup_of(plan, setting, cpu)
            if startup.verdict is Verdict.unknown and members[0] not in failing:
                causes[startup.reason.removesuffix(".")] += members
        for message, hosts in causes.items():
            yield setting.on_models(message, hosts)


def startup_of(plan: Plan, setting: CpuSetting, cpu: HostCpu) -> Startup:
    nova = plan.fleet.release.nova
    return check_startup(
        cpu, setting.guest, nova=nova, virt_type=setting.virt_type, compares=setting.compares
    )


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
    compared = setting.guest.mode == "custom" and setting.virt_type == "kvm" and setting.compares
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
        result = startup_of(plan, replace(setting, guest=alone), cpu)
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


_LEAST_LEVEL = 2

# The flag to add against each attack, by vendor.
_DEFENCES = {
    "Spectre v2": {"Intel": "spec-ctrl", "AMD": "ibpb"},
    "Speculative Store Bypass": {"Intel": "ssbd", "AMD": "amd-ssbd"},
    "MDS": {"Intel": "md-clear"},
}


@rule(
    "cpu-flag-unknown",
    "error",
    remedy="Use libvirt's spelling, or remove the flag.",
    policy="mandatory",
)
def cpu_flag_unknown(plan: Plan) -> Iterator[Found]:
    """Nova checks extra flags at start-up only with a named model, and not always then. libvirt
    refuses to boot a guest whose CPU names a flag that it does not know."""
    for setting in cpu_settings(plan):
        guest = setting.guest
        misspelt = {f.written: f.suggestion for f in rejected_flags(guest, plan.fleet.catalogues)}
        fatal = {flag.written for flag in fatal_flags(plan, setting)}
        for flag in guest.extra_flags:
            bit = mask([flag_name(flag)])
            proven, likely = list[str](), list[str]()
            for cpu, hosts in setting.cpus.items():
                if not cpu.is_x86 or any(bit & view.known_flags for view in cpu.views):
                    continue
                if startup_of(plan, setting, cpu).verdict is not Verdict.blocked:
                    sure = cpu.catalogue_is_exact or len(cpu.views) > 1
                    (proven if sure else likely).extend(hosts)
            if flag in misspelt and flag not in fatal and all(cpu.is_x86 for cpu in setting.cpus):
                proven += setting.unread
            named = f"CPU flag {flag!r}{_did_you_mean([misspelt.get(flag)])}"
            if proven:
                message = f"no guest would boot, as the hosts' libvirt has no {named}"
                yield setting.on_flags(message, proven)
            if likely:
                message = f"no guest boots unless the hosts' libvirt knows the {named}"
                yield setting.on_flags(message, likely, level="warning")


@rule(
    "cpu-flag-unavailable",
    "error",
    remedy="Remove the flag, or give these hosts a pool of their own.",
    policy="advisory",
)
def cpu_flag_unavailable(plan: Plan) -> Iterator[Found]:
    """Under host-model and host-passthrough Nova does not check the extra flags, so a flag that
    the host lacks shows only when a guest boots. Under host-model libvirt then refuses it."""
    for setting in cpu_settings(plan):
        if setting.guest.mode == "custom" or setting.virt_type != "kvm":
            continue
        required, lacking = setting.guest.required, defaultdict[tuple[int, bool], list[str]](list)
        for cpu, hosts in setting.cpus.items():
            lacks = cpu.is_x86 and required & ~cpu.offered.possible & cpu.views[-1].known_flags
            if lacks:
                # libvirt also accepts a flag that only the host's own CPU has.
                is_fatal = setting.guest.mode == "host-model" and bool(lacks & ~cpu.own.possible)
                lacking[lacks, is_fatal] += hosts
        for (flags, is_fatal), members in lacking.items():
            message = f"guests ask for {listing(names(flags))}, which these hosts cannot give"
            cause = "guests ask for flags that these hosts cannot give"
            level = "error" if is_fatal else "warning"
            yield setting.on_flags(message, members, missing=names(flags), cause=cause, level=level)


@rule("cpu-flag-conflict", "warning", remedy="Keep one of the two.", policy="advisory")
def cpu_flag_conflict(plan: Plan) -> Iterator[Found]:
    """Given a flag with both signs, Nova keeps either, and not always the same one."""
    for setting in cpu_settings(plan):
        if flags := conflicting_flags(setting.guest):
            yield setting.on_flags(f"both adds and removes {name_some(flags)}", setting.hosts)


@rule(
    "cpu-flag-unmigratable",
    "warning",
    remedy="Remove the flag, unless these guests never have to move.",
    policy="advisory",
)
def cpu_flag_unmigratable(plan: Plan) -> Iterator[Found]:
    """A guest with an invariant TSC migrates only with a fixed TSC frequency, and Nova sets
    none."""
    for setting in cpu_settings(plan):
        if flags := unmigratable_flags(setting.guest):
            message = f"guests with {listing(flags)} cannot live-migrate"
            yield setting.on_flags(message, setting.hosts)


@rule("cpu-model-order", "warning", remedy="List the models poorest first.", policy="advisory")
def cpu_model_order(plan: Plan) -> Iterator[Found]:
    """A guest gets the first model that has its flavor's traits. Nova does not check the order."""
    catalogues = plan.fleet.catalogues
    for setting in cpu_settings(plan):
        guest = setting.guest
        if pairs := shadowed_models(guest, catalogues):
            hidden = ", ".join(dict.fromkeys(later for _, later in pairs))
            ordered = GuestCpu("custom", poorest_first(guest.models, catalogues), guest.extra_flags)
            message = f"no guest gets {hidden}, because the richer {pairs[0][0]} comes first"
            remedy = f"List the models poorest first:{as_yaml(ordered)}"
            yield setting.on_models(message, setting.hosts, remedy=remedy)


@rule(
    "cpu-model-vendor",
    "warning",
    remedy="Give each vendor a pool with its own models.",
    policy="advisory",
)
def cpu_model_vendor(plan: Plan) -> Iterator[Found]:
    """Nova's check ignores the vendor, so another vendor's model can pass it. Guests then lack
    the mitigations that their real CPU needs."""
    causes = defaultdict(list)
    for setting in cpu_settings(plan):
        if not setting.guest.models or setting.virt_type != "kvm":
            continue
        x86 = ((cpu, hosts) for cpu, hosts in setting.cpus.items() if cpu.is_x86)
        vendors = ((cpu.vendor, host) for cpu, hosts in x86 for host in hosts)
        for vendor, members in grouped(vendors).items():
            if models := foreign_models(setting.guest, vendor, plan.fleet.catalogues):
                causes[vendor].append((setting, models, members))
    for vendor, found in causes.items():
        label = pools_label(pool for setting, _, _ in found for pool in setting.pools)
        foreign = name_some(dict.fromkeys(model for _, models, _ in found for model in models), 4)
        message = f"{label}: {vendor} hosts are set to another vendor's {foreign}"
        yield Found(message, found[0][0].models_at, (h for _, _, hosts in found for h in hosts))


@rule("cpu-level", "warning", remedy="Choose a richer model: `novapool baseline`.")
def cpu_level(plan: Plan) -> Iterator[Found]:
    """RHEL 9 and its rebuilds do not boot below x86-64-v2, and RHEL 10 needs v3."""
    for setting, profiles in _profiles(plan):
        levels = grouped((profile.level, host) for profile, _, hosts in profiles for host in hosts)
        for level, members in levels.items():
            if level is None or level >= _LEAST_LEVEL:
                continue
            grade = f"x86-64-v{level}" if level else "32-bit"
            first = (*setting.guest.models, setting.guest.mode)[0]
            message = f"guests with {first} are {grade}, on which RHEL 9 does not boot"
            yield setting.on_models(message, members)


@rule(
    "cpu-mitigations",
    "warning",
    remedy="Update the hosts' microcode, or choose a model with the flags.",
)
def cpu_mitigations(plan: Plan) -> Iterator[Found]:
    """A guest's kernel can defend itself against speculative execution attacks only with the CPU
    flags for it, and most models include few of them."""
    causes = grouped(
        ((profile.exposed_to, _defences(profile, cpus)), (setting, hosts))
        for setting, profiles in _profiles(plan)
        for profile, cpus, hosts in profiles
        if profile.exposed_to and setting.virt_type == "kvm"
    )
    for (attacks, flags), found in causes.items():
        label = pools_label(pool for setting, _ in found for pool in setting.pools)
        yield Found(
            f"{label}: guests have no CPU flag against {', '.join(attacks)}",
            found[0][0].models_at,
            (host for _, hosts in found for host in hosts),
            remedy=f"Add {', '.join(flags)} to `cpu_extra_flags`." if flags else "",
            level="warning" if "Spectre v2" in attacks else "info",
        )


_Profiles = list[tuple[GuestProfile, list[HostCpu], Sequence[str]]]


@per_plan
def _profiles(plan: Plan) -> list[tuple[CpuSetting, _Profiles]]:
    """What guests get under each setting, with the CPUs and hosts on which they get it."""
    found, catalogues = [], plan.fleet.catalogues
    for setting in cpu_settings(plan):
        named = setting.guest.mode == "custom"
        alike = grouped(
            ((cpu.vendor, cpu.views[-1].catalogue) if named else cpu, cpu)
            for cpu in setting.cpus
            if cpu.is_x86
        )
        profiles: _Profiles = []
        for cpus in alike.values():
            hosts = [host for cpu in cpus for host in setting.cpus[cpu]]
            profiles.append((guest_profile(setting.guest, catalogues, cpus[0]), cpus, hosts))
        if named and setting.unread:
            profiles.append((guest_profile(setting.guest, catalogues), [], setting.unread))
        found.append((setting, profiles))
    return found


def _defences(profile: GuestProfile, cpus: Sequence[HostCpu]) -> tuple[str, ...]:
    """The flags against this profile's exposures that all of these CPUs of one vendor offer."""
    vendor = (cpus[0].vendor if cpus else None) or ""
    flags = filter(None, (_DEFENCES.get(attack, {}).get(vendor) for attack in profile.exposed_to))
    return tuple(flag for flag in flags if all(mask(flag) & cpu.offered.sure for cpu in cpus))


@rule(
    "flavor-traits", "warning", remedy="List a model that has these traits, or do not require them."
)
def flavor_traits(plan: Plan) -> Iterator[Found]:
    """A flavor's CPU traits choose both its hosts and its model. Hosts report the traits of their
    extra flags too, even disabled ones, but only a model's own flags count in the choice."""
    nova = plan.fleet.release.nova
    table = trait_flags(nova)
    for name, flavor in plan.fleet.spec.flavors.items():
        traits = _required_traits(flavor, table)
        if not traits:
            continue
        at, listed = plan.fleet.locate("flavors", name, "extra_specs"), ", ".join(traits)
        models = defaultdict[str | None, list[str]](list)
        masked, candidates, takers = list[str](), list[str](), 0
        for guest, cpu, hosts in _hosts_for(plan, flavor):
            candidates += hosts
            if cpu:
                host_traits = reported_traits(cpu, guest, nova=nova)
                if not set(traits) <= {*host_traits.reported, *host_traits.unknown}:
                    continue
            takers += 1
            if guest.disabled & mask(table[trait] for trait in traits):
                masked += hosts
            if guest.mode == "custom" and cpu:
                catalogues = plan.fleet.catalogues
                models[model_for_traits(guest, traits, catalogues, nova=nova, host=cpu)] += hosts
        if candidates and not takers:
            yield Found(f"flavor {name}: no host reports all of {listed}", at, candidates)
        reported = f"flavor {name}: hosts report {listed}"
        if masked:
            message = f"{reported}, but `cpu_extra_flags` removes such a flag from their guests"
            remedy = "Stop removing the flag, or tie the flavor to another pool."
            yield Found(message, at, masked, remedy=remedy)
        for model, members in models.items():
            if model is None:
                message = f"{reported}, but no one model has them, so the boot fails"
                yield Found(message, at, members)
            else:
                message = f"flavor {name}: its traits select {model}"
                remedy = "None is needed; its guests migrate only to hosts that can run this model."
                yield Found(message, at, members, remedy=remedy, level="info")


def _required_traits(flavor: Flavor, known: dict[str, str]) -> list[str]:
    specs = flavor.extra_specs.items()
    traits = (k.removeprefix("trait:") for k, v in specs if k[:6] == "trait:" and v == "required")
    return sorted(trait for trait in traits if trait in known)


def _hosts_for(plan: Plan, flavor: Flavor) -> Iterator[tuple[GuestCpu, HostCpu | None, list[str]]]:
    for pool in plan.pools.values():
        if flavor.pool == pool.name or not (flavor.pool or pool.isolated):
            hosts = (h for h in pool.hosts if flavor.group in (None, plan.hosts[h].group))
            for cpu, members in hosts_by_cpu(plan, hosts).items():
                yield pool.guest, cpu, members
