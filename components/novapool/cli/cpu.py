"""`novapool cpu`: what one host's CPU is, and which models it can run."""

import shutil
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from novapool.base.words import printable
from novapool.cli import output

if TYPE_CHECKING:
    from novapool.cpu import Catalogues, HostCpu

LibvirtOption = Annotated[
    str | None,
    typer.Option(metavar="VERSION", help="The hosts' libvirt. Default: the newest catalogued."),
]
ReleaseOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The OpenStack release, such as 2025.1. Default: newest."),
]
CpuMapOption = Annotated[
    Path | None,
    typer.Option(metavar="FOLDER", help="A libvirt cpu_map to use instead of the catalogues."),
]


def cpu(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Descriptions of one host's CPU, in any format."),
    ],
    libvirt: LibvirtOption = None,
    release: ReleaseOption = None,
    cpu_map: CpuMapOption = None,
    as_json: output.JsonOption = False,
) -> None:
    """Show a host's CPU, and the models with which nova-compute would start on it."""
    nova = nova_version(release)
    (host,) = read_hosts([files], libvirt, load_catalogues(cpu_map))
    facts = _to_json(host, nova)
    if as_json:
        output.print_json(facts)
    else:
        _print(host, facts)


def nova_version(release: str | None) -> int:
    from novapool.cpu import NEWEST_NOVA

    if release is None:
        return NEWEST_NOVA
    from novapool.fleet.releases import find_release

    try:
        return find_release(release).nova
    except ValueError as error:
        output.refuse_input([error])


def load_catalogues(cpu_map: Path | None) -> "Catalogues":
    from novapool.cpu import Catalogues, CpuInputError

    try:
        return Catalogues.from_cpu_map(cpu_map) if cpu_map else Catalogues.builtin()
    except CpuInputError as error:
        output.refuse_input([error])


def read_hosts(
    hosts: Iterable[Sequence[Path]], libvirt: str | None, catalogues: "Catalogues"
) -> list["HostCpu"]:
    """Identify each host from its files, or name every file that cannot be used and exit."""
    from novapool.cpu import CpuInputError, identify, read_description

    found, problems = [], []
    for files in hosts:
        try:
            found.append(identify([read_description(path) for path in files], libvirt, catalogues))
        except CpuInputError as error:
            problems.append(str(error))
    if problems:
        output.refuse_input(dict.fromkeys(problems))
    return found


def print_field(label: str, text: str) -> None:
    """One labelled paragraph, folded to the terminal."""
    indent = " " * 14
    width = max(60, min(shutil.get_terminal_size((100, 24)).columns, 120))
    lines = textwrap.wrap(
        printable(text), width - len(indent), break_on_hyphens=False, break_long_words=False
    )
    typer.secho(label.ljust(len(indent)), bold=True, nl=False)
    print(f"\n{indent}".join(lines) or "-")


def level_name(level: int | None) -> str:
    if level is None:
        return "x86-64 level unknown"
    return f"x86-64-v{level}" if level else "32-bit only"


def flag_list(flags: Sequence[str]) -> str:
    """Flags for a person, with the many `vmx-*` ones counted instead of listed."""
    plain = [flag for flag in flags if not flag.startswith("vmx-")]
    details = len(flags) - len(plain)
    return " ".join([*plain, f"({details} vmx-* flags)"] if details else plain)


def _to_json(host: "HostCpu", nova: int) -> dict[str, Any]:
    from novapool.cpu import GuestCpu, guest_profile, reported_traits, usable_models
    from novapool.cpu.recommend import recommend

    host_model = GuestCpu("host-model")
    models = usable_models(host, nova=nova)
    profile = guest_profile(host_model, host.catalogues, host)
    traits = reported_traits(host, host_model, nova=nova)
    best = recommend(frozenset([host]), nova)
    return {
        "arch": host.arch,
        "vendor": host.vendor,
        "signature": host.signature and host.signature._asdict(),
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


def _print(host: "HostCpu", facts: dict[str, Any]) -> None:
    numbers = [f"{name} {value}" for name, value in (facts["signature"] or {}).items()]
    microcode = [f"microcode {host.microcode}"] if host.microcode else []
    print_field(
        "CPU", ", ".join([host.vendor or "Unknown vendor", host.arch, *numbers, *microcode])
    )
    by_features = " (from its flags: the facts hold no family, model and stepping)"
    print_field("Group", host.group_name + (by_features if host.grouped_by_features else ""))
    print_field("Read as", f"{', '.join(host.formats)}, with {' and '.join(facts['catalogues'])}")
    print_field("KVM offers" if host.host_model else "Host flags", flag_list(facts["features"]))
    if not host.is_x86:
        print_field("Note", "Only x86 models are catalogued, so none is judged.")
        return
    print_field("Level", level_name(facts["level"]))
    print_field("Mitigations", " ".join(facts["mitigations"]) or "none is proven")
    print_field("Usable", " ".join(facts["models"]["usable"]) or "none is proven")
    if facts["models"]["unknown"]:
        print_field("Unknown", " ".join(facts["models"]["unknown"]))
    if best := facts["recommended"]:
        print_field("Best model", " ".join([best["model"], *best["extra_flags"]]))
    if not host.host_model:
        print_field(
            "Note",
            "These facts do not show what KVM offers to guests. For exact answers, add the "
            "output of `virsh domcapabilities --virttype kvm`.",
        )
    elif len(host.views) > 1 and facts["models"]["unknown"]:
        print_field(
            "Note",
            "The two catalogues disagree on the unknown models. For exact answers, give a copy "
            "of the host's /usr/share/libvirt/cpu_map with --cpu-map.",
        )
