"""Rules on CPU settings with which nova-compute starts, but guests fare badly."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from novapool.base.words import name_some
from novapool.cpu import (
    GuestCpu,
    GuestProfile,
    HostCpu,
    Verdict,
    conflicting_flags,
    foreign_models,
    guest_profile,
    poorest_first,
    rejected_flags,
    shadowed_models,
    unmigratable_flags,
)
from novapool.cpu.flags import listing, mask, names
from novapool.cpu.guest import flag_name
from novapool.plan.findings import Finding
from novapool.plan.model import Plan, per_plan
from novapool.plan.rules.grouping import CpuSetting, cpu_settings, pools_label
from novapool.plan.rules.rule import error, info, rule, warning
from novapool.plan.rules.startup import as_yaml, fatal_flags, startup_of

_LEAST_LEVEL = 2
# The flag to add against each attack, by vendor.
_DEFENCES = {
    "Spectre v2": {"Intel": "spec-ctrl", "AMD": "ibpb"},
    "Speculative Store Bypass": {"Intel": "ssbd", "AMD": "amd-ssbd"},
    "MDS": {"Intel": "md-clear"},
}


@rule("cpu-flag-unknown", remedy="Use libvirt's spelling, or remove the flag.")
def cpu_flag_unknown(plan: Plan) -> Iterator[Finding]:
    """Nova checks extra flags at start-up only with a named model, and not always then. libvirt
    refuses to boot a guest whose CPU names a flag that it does not know."""
    for setting in cpu_settings(plan):
        guest = setting.guest
        misspelt = {f.written: f.suggestion for f in rejected_flags(guest, plan.fleet.catalogues)}
        fatal = {each.written for each in fatal_flags(plan, setting)}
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
            hint = f"; did you mean {misspelt[flag]}?" if misspelt.get(flag) else ""
            if proven:
                message = f"no guest would boot, as the hosts' libvirt has no CPU flag {flag!r}"
                yield error(f"{setting.label}: {message}{hint}", setting.flags_at, proven)
            if likely:
                message = f"no guest boots unless the hosts' libvirt knows the CPU flag {flag!r}"
                yield warning(f"{setting.label}: {message}{hint}", setting.flags_at, likely)


@rule("cpu-flag-unavailable", remedy="Remove the flag, or give these hosts a pool of their own.")
def cpu_flag_unavailable(plan: Plan) -> Iterator[Finding]:
    """Under host-model and host-passthrough Nova does not check the extra flags, so a flag that
    the host lacks shows only when a guest boots."""
    for setting in cpu_settings(plan):
        if setting.guest.mode == "custom" or setting.virt_type != "kvm":
            continue
        required, lacking = setting.guest.required, defaultdict[int, list[str]](list)
        for cpu, hosts in setting.cpus.items():
            if cpu.is_x86 and (lacks := required & ~cpu.offered.possible):
                lacking[lacks & cpu.views[-1].known_flags] += hosts
        lacking.pop(0, None)
        for flags, members in lacking.items():
            message = f"guests ask for {listing(names(flags))}, which these hosts cannot give"
            at = setting.flags_at
            yield warning(f"{setting.label}: {message}", at, members, missing=names(flags))


@rule("cpu-flag-conflict", remedy="Keep one of the two.")
def cpu_flag_conflict(plan: Plan) -> Iterator[Finding]:
    """Given a flag with both signs, Nova keeps either, and not always the same one."""
    for setting in cpu_settings(plan):
        if flags := conflicting_flags(setting.guest):
            message = f"{setting.label}: both adds and removes {listing(flags)}"
            yield warning(message, setting.flags_at, setting.hosts)


@rule("cpu-flag-unmigratable", remedy="Remove the flag, unless these guests never have to move.")
def cpu_flag_unmigratable(plan: Plan) -> Iterator[Finding]:
    """A guest with an invariant TSC migrates only with a fixed TSC frequency, and Nova sets
    none."""
    for setting in cpu_settings(plan):
        if flags := unmigratable_flags(setting.guest):
            message = f"{setting.label}: guests with {listing(flags)} cannot live-migrate"
            yield warning(message, setting.flags_at, setting.hosts)


@rule("cpu-model-order", remedy="List the models poorest first.")
def cpu_model_order(plan: Plan) -> Iterator[Finding]:
    """A guest gets the first model that has its flavor's traits. Nova does not check the order."""
    catalogues = plan.fleet.catalogues
    for setting in cpu_settings(plan):
        guest = setting.guest
        if pairs := shadowed_models(guest, catalogues):
            hidden = ", ".join(dict.fromkeys(later for _, later in pairs))
            ordered = GuestCpu("custom", poorest_first(guest.models, catalogues), guest.extra_flags)
            yield warning(
                f"{setting.label}: no guest gets {hidden}, because the richer {pairs[0][0]} "
                "comes first",
                setting.models_at,
                setting.hosts,
                remedy=f"List the models poorest first:{as_yaml(ordered)}",
            )


@rule("cpu-model-vendor", remedy="Give each vendor a pool with its own models.")
def cpu_model_vendor(plan: Plan) -> Iterator[Finding]:
    """Nova's check ignores the vendor, so another vendor's model can pass it. Guests then lack
    the mitigations that their real CPU needs."""
    causes = defaultdict[str | None, list[tuple[CpuSetting, tuple[str, ...], list[str]]]](list)
    for setting in cpu_settings(plan):
        if not setting.guest.models or setting.virt_type != "kvm":
            continue
        vendors = defaultdict[str | None, list[str]](list)
        for cpu, hosts in setting.cpus.items():
            vendors[cpu.vendor] += hosts
        for vendor, members in vendors.items():
            if models := foreign_models(setting.guest, vendor, plan.fleet.catalogues):
                causes[vendor].append((setting, models, members))
    for vendor, found in causes.items():
        label = pools_label(pool for setting, _, _ in found for pool in setting.pools)
        foreign = name_some(dict.fromkeys(model for _, models, _ in found for model in models), 4)
        yield warning(
            f"{label}: {vendor} hosts are set to another vendor's {foreign}",
            found[0][0].models_at,
            (host for _, _, members in found for host in members),
        )


@rule("cpu-level", remedy="Choose a richer model: `novapool baseline`.")
def cpu_level(plan: Plan) -> Iterator[Finding]:
    """RHEL 9 and its rebuilds do not boot below x86-64-v2, and RHEL 10 needs v3."""
    for setting, profiles in _profiles(plan):
        levels = defaultdict[int, list[str]](list)
        for profile, _, hosts in profiles:
            if profile.level is not None and profile.level < _LEAST_LEVEL:
                levels[profile.level] += hosts
        for level, members in levels.items():
            grade = f"x86-64-v{level}" if level else "32-bit"
            message = f"guests with {_first(setting)} are {grade}, on which RHEL 9 does not boot"
            yield warning(f"{setting.label}: {message}", setting.models_at, members)


@rule("cpu-mitigations", remedy="Update the hosts' microcode, or choose a model with the flags.")
def cpu_mitigations(plan: Plan) -> Iterator[Finding]:
    """A guest's kernel can defend itself against speculative execution attacks only with the CPU
    flags for it, and most models include few of them."""
    causes = defaultdict[tuple[tuple[str, ...], tuple[str, ...]], list[CpuSetting]](list)
    exposed = defaultdict[tuple[tuple[str, ...], tuple[str, ...]], list[str]](list)
    for setting, profiles in _profiles(plan):
        for profile, cpus, hosts in profiles:
            if profile.exposed_to and setting.virt_type == "kvm":
                cause = profile.exposed_to, _defences(profile, cpus)
                causes[cause].append(setting)
                exposed[cause] += hosts
    for (attacks, flags), settings in causes.items():
        label = pools_label(pool for setting in settings for pool in setting.pools)
        report = warning if "Spectre v2" in attacks else info
        yield report(
            f"{label}: guests have no CPU flag against {', '.join(attacks)}",
            settings[0].models_at,
            exposed[attacks, flags],
            remedy=f"Add {', '.join(flags)} to `cpu_extra_flags`." if flags else "",
        )


_Profiles = list[tuple[GuestProfile, list[HostCpu], Sequence[str]]]


@per_plan
def _profiles(plan: Plan) -> list[tuple[CpuSetting, _Profiles]]:
    """What guests get under each setting, with the CPUs and hosts on which they get it."""
    found, catalogues = [], plan.fleet.catalogues
    for setting in cpu_settings(plan):
        named = setting.guest.mode == "custom"
        alike = defaultdict[object, list[HostCpu]](list)
        for cpu in setting.cpus:
            if cpu.is_x86:
                alike[(cpu.vendor, cpu.views[-1].catalogue) if named else cpu].append(cpu)
        profiles: _Profiles = [
            (
                guest_profile(setting.guest, catalogues, cpus[0]),
                cpus,
                [host for cpu in cpus for host in setting.cpus[cpu]],
            )
            for cpus in alike.values()
        ]
        if named and setting.unread:
            profiles.append((guest_profile(setting.guest, catalogues), [], setting.unread))
        found.append((setting, profiles))
    return found


def _defences(profile: GuestProfile, cpus: Sequence[HostCpu]) -> tuple[str, ...]:
    """The flags against this profile's exposures that all of these CPUs of one vendor offer."""
    vendor = (cpus[0].vendor if cpus else None) or ""
    flags = filter(None, (_DEFENCES.get(attack, {}).get(vendor) for attack in profile.exposed_to))
    return tuple(flag for flag in flags if all(mask(flag) & cpu.offered.sure for cpu in cpus))


def _first(setting: CpuSetting) -> str:
    return setting.guest.models[0] if setting.guest.models else setting.guest.mode


RULES = (
    cpu_flag_unknown,
    cpu_flag_unavailable,
    cpu_flag_conflict,
    cpu_flag_unmigratable,
    cpu_model_order,
    cpu_model_vendor,
    cpu_level,
    cpu_mitigations,
)
