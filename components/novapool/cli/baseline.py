"""`novapool baseline`: the best CPU that a set of hosts can all give their guests."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from novapool.base.words import count, printable
from novapool.cli import output
from novapool.cli.cpu import (
    CpuMapOption,
    LibvirtOption,
    ReleaseOption,
    flag_list,
    level_name,
    load_catalogues,
    nova_version,
    print_field,
    read_hosts,
)

if TYPE_CHECKING:
    from novapool.cpu import Baseline, GuestCpu, HostCpu

_FORMAT_SUFFIX = re.compile(r"\.(?:domcapabilities|capabilities|cpuinfo|lscpu|labels)(?:\.\w+)?$")


def baseline(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FILE]...",
            help="A CPU description for each host. NAME.capabilities.xml and "
            "NAME.domcapabilities.xml count as one host.",
        ),
    ] = None,
    fleet: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take the hosts from a fleet file.")
    ] = None,
    pool: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --fleet: only this pool's hosts.")
    ] = None,
    libvirt: LibvirtOption = None,
    release: ReleaseOption = None,
    cpu_map: CpuMapOption = None,
    as_json: output.JsonOption = False,
    all_flags: Annotated[
        bool, typer.Option("--all-flags", help="Name every flag that is given up or gained.")
    ] = False,
) -> None:
    """Advise the model and flags with which guests can run on, and move between, all hosts."""
    from novapool.cpu import advise_baseline

    without_facts: list[str] = []
    if fleet and not (files or libvirt or cpu_map):
        hosts, without_facts, nova = _from_fleet(fleet, pool)
        nova = nova_version(release) if release else nova
    elif files and not (fleet or pool):
        for path in filter(_is_fleet_file, files):
            output.refuse_input([f"{path} is a fleet file: give it as `--fleet {path}`"])
        nova, by_host = nova_version(release), _by_host(files)
        cpus = read_hosts(by_host.values(), libvirt, load_catalogues(cpu_map))
        hosts = dict(zip(by_host, cpus, strict=True))
    else:
        usage = "give CPU files (with --libvirt or --cpu-map), or else --fleet (with --pool)"
        output.refuse_input([usage])
    advice = advise_baseline(hosts, nova=nova)
    if as_json:
        output.print_json(_to_json(advice) | {"hosts": sorted(hosts), "no_facts": without_facts})
    else:
        _print(advice, len(hosts), without_facts, all_flags)
    if advice.recommended is None:
        raise typer.Exit(output.EXIT_FINDINGS)


def _is_fleet_file(path: Path) -> bool:
    try:
        # Not a pipe, which can be read only once.
        if path.is_file():
            with path.open("rb") as file:
                return b"openstack_release" in file.read(1 << 16)
    except OSError:
        pass
    return False


def _by_host(files: Sequence[Path]) -> dict[str, list[Path]]:
    """Files by the name of their host: the shortest form of their path that tells them apart."""
    by_stem: dict[Path, list[Path]] = {}
    for path in dict.fromkeys(files):
        by_stem.setdefault(Path(_FORMAT_SUFFIX.sub("", str(path))), []).append(path)
    short = len({stem.name for stem in by_stem}) == len(by_stem)
    return {stem.name if short else str(stem): paths for stem, paths in by_stem.items()}


def _from_fleet(path: Path, pool: str | None) -> tuple[dict[str, "HostCpu"], list[str], int]:
    plan = output.load_plan(path)
    if pool is not None and pool not in plan.pools:
        output.refuse_input([f"{path}: there is no pool {pool!r}; it has {', '.join(plan.pools)}"])
    members = [host for host in plan.hosts.values() if pool in (None, host.pool)]
    hosts = {host.name: host.cpu for host in members if host.cpu}
    if not hosts:
        where = f"of the pool {pool}" if pool else "of the fleet"
        output.refuse_input([f"{path}: no host {where} has CPU facts; run `novapool discover`"])
    without_facts = [host.name for host in members if not host.cpu]
    return hosts, without_facts, plan.fleet.release.nova


def _yaml(setting: "GuestCpu") -> str:
    """The lines for `defaults` or a pool of a fleet file."""

    def scalar(word: str) -> str:
        return word if re.fullmatch(r"[+-]?[A-Za-z][\w.-]+", word) else json.dumps(word)

    models = ", ".join(map(scalar, setting.models))
    flags = ", ".join(map(scalar, setting.extra_flags))
    vcpu_type = f"[{models}]" if len(setting.models) > 1 else models
    return f"vcpu_type: {vcpu_type}\ncpu_extra_flags: [{flags}]\n"


def _setting(setting: "GuestCpu") -> dict[str, Any]:
    return {
        "model": setting.models[0],
        "models": setting.models,
        "extra_flags": setting.extra_flags,
        "yaml": _yaml(setting),
    }


def _to_json(advice: "Baseline") -> dict[str, Any]:
    best = advice.recommended
    return {
        "usable": advice.usable,
        "unknown": advice.unknown,
        "recommended": best and {"model": best.models[0], "extra_flags": best.extra_flags},
        "yaml": best and _yaml(best),
        **(asdict(advice.profile) if advice.profile else {}),
        "left_out": [asdict(each) for each in advice.left_out],
        "gives_up": [asdict(each) for each in advice.losses],
        **{
            key: [asdict(each) | {"setting": _setting(each.setting)} for each in entries]
            for key, entries in (
                ("held_down_by", advice.limits),
                ("generations", advice.generations),
                ("by_vendor", advice.by_vendor),
            )
        },
        "notes": advice.notes,
    }


def _print(advice: "Baseline", total: int, without_facts: Sequence[str], all_flags: bool) -> None:
    if without_facts:
        print_field("Warning", f"Not counted, for lack of CPU facts: {_some(without_facts)}")
    for note in advice.notes:
        print_field("Note", note)
    if (best := advice.recommended) and (profile := advice.profile):
        hosts = count(total, "host")
        print_field("Baseline", f"{best.models[0]}, {level_name(profile.level)}, for {hosts}")
        print_field("Mitigations", " ".join(profile.mitigations) or "none")
        if profile.exposed_to:
            print_field("Exposed to", ", ".join(profile.exposed_to))
        _heading("For the fleet file, under defaults or a pool:")
        _print_yaml(best)
        _print_costs(advice, all_flags)
    for tier in advice.by_vendor:
        _heading(f"For a pool of the {tier.name} hosts ({_some(tier.hosts)}):")
        _print_yaml(tier.setting)
    if len(advice.generations) > max(1, len(advice.by_vendor)):
        _heading("Or one pool for each generation. A flavor's CPU traits select the later models.")
        for tier in advice.generations:
            print(printable(f"  # {tier.name}: {_some(tier.hosts)}"))
            _print_yaml(tier.setting)
    print()
    print_field("Usable on all", " ".join(advice.usable) or "none is proven")


def _print_costs(advice: "Baseline", all_flags: bool) -> None:
    def gist(headlines: Sequence[str], flags: Sequence[str]) -> str:
        if all_flags or not headlines or len(flags) <= 6:
            return " ".join(flags) or "nothing"
        return f"{', '.join(headlines)} ({len(flags)} flags)"

    sections = {
        "Every host has these, but they are left out:": [
            f"{flag_list(each.flags)}: {each.reason}" for each in advice.left_out
        ],
        "What guests give up, compared with host-model:": [
            f"{_some(each.hosts)}: {gist(each.headlines, each.flags)}" for each in advice.losses
        ],
        "Hosts that hold the baseline down:": [
            f"Without {count(len(each.hosts), 'host')} ({_some(each.hosts)}) the rest can "
            f"run {each.setting.models[0]}, {level_name(each.level)}, and gain "
            + gist(each.headlines, each.gained)
            for each in advice.limits
        ],
    }
    for title, lines in sections.items():
        if lines:
            _heading(title)
            for line in lines:
                print(printable(f"  {line}"))


def _heading(text: str) -> None:
    typer.secho(f"\n{printable(text)}", bold=True)


def _print_yaml(setting: "GuestCpu") -> None:
    for line in _yaml(setting).splitlines():
        print(f"  {line}")


def _some(hosts: Sequence[str]) -> str:
    more = f" and {len(hosts) - 3} more" if len(hosts) > 4 else ""
    return ", ".join(hosts[:3] if more else hosts) + more
