"""What `cpu` says of one host, and `baseline` of several."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from novapool.base.words import count, name_some, printable
from novapool.cpu import Baseline, GuestCpu, HostCpu, guest_profile, reported_traits, usable_models
from novapool.cpu.generation import generation
from novapool.cpu.recommend import recommend
from novapool.report.text import field, heading

_MOST_HOSTS = 3


def cpu_json(host: HostCpu, nova: int) -> dict[str, Any]:
    host_model = GuestCpu("host-model")
    models = usable_models(host, nova=nova)
    profile = guest_profile(host_model, host.catalogues, host)
    traits = reported_traits(host, host_model, nova=nova)
    best = recommend(frozenset([host]), nova)
    return {
        "arch": host.arch,
        "vendor": host.vendor,
        "signature": host.signature and host.signature._asdict(),
        "generation": generation(host),
        "microcode": host.microcode,
        "group": host.group_name,
        "formats": host.formats,
        "catalogues": [view.catalogue.label for view in host.views],
        "features": sorted(host.features),
        "features_of": "hypervisor" if host.host_model else "host",
        "level": profile.level,
        "mitigations": profile.mitigations,
        "traits": {"reported": traits.reported, "unknown": traits.unknown},
        "models": {"usable": models.usable, "unknown": models.unknown},
        "recommended": best and {"model": best.models[0], "extra_flags": best.extra_flags},
    }


def cpu_text(host: HostCpu, nova: int) -> Iterator[str]:
    facts = cpu_json(host, nova)
    numbers = [f"{name} {value}" for name, value in (facts["signature"] or {}).items()]
    microcode = [f"microcode {host.microcode}"] if host.microcode else []
    vendor = host.vendor or "Unknown vendor"
    names = dict.fromkeys([vendor, generation(host), host.arch])
    yield field("CPU", ", ".join([*names, *numbers, *microcode]))
    by_features = " (from its flags: the facts hold no family, model and stepping)"
    yield field("Group", host.group_name + (by_features if host.grouped_by_features else ""))
    yield field("Read as", f"{', '.join(host.formats)}, with {' and '.join(facts['catalogues'])}")
    yield field("KVM offers" if host.host_model else "Host flags", _flag_list(facts["features"]))
    if not host.is_x86:
        yield field("Note", "Only x86 models are catalogued, so none is judged.")
        return
    yield field("Level", _level_name(facts["level"]))
    yield field("Mitigations", " ".join(facts["mitigations"]) or "none is proven")
    yield field("Usable", " ".join(facts["models"]["usable"]) or "none is proven")
    if facts["models"]["unknown"]:
        yield field("Unknown", " ".join(facts["models"]["unknown"]))
    if best := facts["recommended"]:
        yield field("Best model", " ".join([best["model"], *best["extra_flags"]]))
    if not host.host_model:
        yield field(
            "Note",
            "These facts do not show what KVM offers to guests. For exact answers, add the "
            "output of `virsh domcapabilities --virttype kvm`.",
        )
    elif len(host.views) > 1 and facts["models"]["unknown"]:
        yield field(
            "Note",
            "The two catalogues disagree on the unknown models. For exact answers, give a copy "
            "of the host's /usr/share/libvirt/cpu_map with --cpu-map.",
        )


def baseline_json(
    advice: Baseline, hosts: Mapping[str, HostCpu], without_facts: Sequence[str]
) -> dict[str, Any]:
    best = advice.recommended
    return {
        "usable": advice.usable,
        "unknown": advice.unknown,
        "recommended": best and {"model": best.models[0], "extra_flags": best.extra_flags},
        "yaml": best and _yaml(best),
        **(asdict(advice.profile) if advice.profile else {}),
        "left_out": [asdict(flags) for flags in advice.left_out],
        "gives_up": [asdict(loss) for loss in advice.losses],
        "held_down_by": _with_settings(advice.limits),
        "generations": _with_settings(advice.generations),
        "by_vendor": _with_settings(advice.by_vendor),
        "notes": advice.notes,
        "hosts": sorted(hosts),
        "no_facts": without_facts,
    }


def baseline_text(
    advice: Baseline, hosts: Mapping[str, HostCpu], without_facts: Sequence[str], all_flags: bool
) -> Iterator[str]:
    if without_facts:
        unread = name_some(without_facts, _MOST_HOSTS)
        yield field("Warning", f"Not counted, for lack of CPU facts: {unread}")
    for note in advice.notes:
        yield field("Note", note)
    if (best := advice.recommended) and (profile := advice.profile):
        level = _level_name(profile.level)
        yield field("Baseline", f"{best.models[0]}, {level}, for {count(len(hosts), 'host')}")
        yield field("Mitigations", " ".join(profile.mitigations) or "none")
        if profile.exposed_to:
            yield field("Exposed to", ", ".join(profile.exposed_to))
        yield heading("For the fleet file, under defaults or a pool:")
        yield from _indented_yaml(best)
        yield from _costs(advice, all_flags)
    for tier in advice.by_vendor:
        members = name_some(tier.hosts, _MOST_HOSTS)
        yield heading(f"For a pool of the {tier.name} hosts ({members}):")
        yield from _indented_yaml(tier.setting)
    if len(advice.generations) > max(1, len(advice.by_vendor)):
        yield heading(
            "Or one pool for each generation. A flavor's CPU traits select the later models."
        )
        for tier in advice.generations:
            yield printable(f"  # {tier.name}: {name_some(tier.hosts, _MOST_HOSTS)}")
            yield from _indented_yaml(tier.setting)
    yield ""
    yield field("Usable on all", " ".join(advice.usable) or "none is proven")


def _costs(advice: Baseline, all_flags: bool) -> Iterator[str]:
    def gist(headlines: Sequence[str], flags: Sequence[str]) -> str:
        if all_flags or not headlines or len(flags) <= 6:
            return " ".join(flags) or "nothing"
        return f"{', '.join(headlines)} ({len(flags)} flags)"

    sections = {
        "Every host has these, but they are left out:": [
            f"{_flag_list(left.flags)}: {left.reason}" for left in advice.left_out
        ],
        "What guests give up, compared with host-model:": [
            f"{name_some(loss.hosts, _MOST_HOSTS)}: {gist(loss.headlines, loss.flags)}"
            for loss in advice.losses
        ],
        "Hosts that hold the baseline down:": [
            f"Without {count(len(limit.hosts), 'host')} ({name_some(limit.hosts, _MOST_HOSTS)}) "
            f"the rest can run {limit.setting.models[0]}, {_level_name(limit.level)}, and gain "
            + gist(limit.headlines, limit.gained)
            for limit in advice.limits
        ],
    }
    for title, lines in sections.items():
        if lines:
            yield heading(title)
            yield from (printable(f"  {line}") for line in lines)


def _with_settings(entries: Sequence[Any]) -> list[dict[str, Any]]:
    return [asdict(entry) | {"setting": _setting_json(entry.setting)} for entry in entries]


def _setting_json(setting: GuestCpu) -> dict[str, Any]:
    models, flags = setting.models, setting.extra_flags
    return {"model": models[0], "models": models, "extra_flags": flags, "yaml": _yaml(setting)}


def _yaml(setting: GuestCpu) -> str:
    """The lines for `defaults` or a pool of a fleet file."""

    def scalar(word: str) -> str:
        return word if re.fullmatch(r"[+-]?[A-Za-z][\w.-]+", word) else json.dumps(word)

    models = ", ".join(map(scalar, setting.models))
    flags = ", ".join(map(scalar, setting.extra_flags))
    vcpu_type = f"[{models}]" if len(setting.models) > 1 else models
    return f"vcpu_type: {vcpu_type}\ncpu_extra_flags: [{flags}]\n"


def _indented_yaml(setting: GuestCpu) -> list[str]:
    return [f"  {line}" for line in _yaml(setting).splitlines()]


def _level_name(level: int | None) -> str:
    if level is None:
        return "x86-64 level unknown"
    return f"x86-64-v{level}" if level else "32-bit only"


def _flag_list(flags: Sequence[str]) -> str:
    """Flags for a person, with the many `vmx-*` ones counted instead of listed."""
    plain = [flag for flag in flags if not flag.startswith("vmx-")]
    details = len(flags) - len(plain)
    return " ".join([*plain, f"({details} vmx-* flags)"] if details else plain)
