"""The commands on CPU descriptions. They load the fleet's packages only for an option that asks."""

from pathlib import Path
from typing import Annotated

import typer

from novapool.cli import output
from novapool.cpu import NEWEST_NOVA, Catalogues, CpuInputError, advise_baseline
from novapool.cpu.host import files_by_host, identify_files
from novapool.report.cpu import baseline_json, baseline_text, cpu_json, cpu_text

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


@output.refusing(CpuInputError)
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
    nova = _nova_version(release)
    (host,) = identify_files({"host": files}, libvirt, _catalogues(cpu_map)).values()
    if as_json:
        output.print_json(cpu_json(host, nova))
    else:
        output.print_lines(cpu_text(host, nova))


@output.refusing(CpuInputError)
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
    if fleet and not (files or libvirt or cpu_map):
        from novapool.fleet import FleetError, load_fleet
        from novapool.plan import build_plan

        with output.refusing(FleetError):
            plan = build_plan(load_fleet(fleet))
            hosts, without_facts = plan.cpus_of(pool)
        nova = _nova_version(release) if release else plan.fleet.release.nova
    elif files and not (fleet or pool):
        for path in filter(_is_fleet_file, files):
            output.refuse_input([f"{path} is a fleet file: give it as `--fleet {path}`"])
        nova, without_facts = _nova_version(release), []
        hosts = identify_files(files_by_host(files), libvirt, _catalogues(cpu_map))
    else:
        usage = "give CPU files (with --libvirt or --cpu-map), or else --fleet (with --pool)"
        output.refuse_input([usage])
    advice = advise_baseline(hosts, nova=nova)
    if as_json:
        output.print_json(baseline_json(advice, hosts, without_facts))
    else:
        output.print_lines(baseline_text(advice, hosts, without_facts, all_flags))
    output.fail_if(advice.recommended is None)


def _nova_version(release: str | None) -> int:
    if release is None:
        return NEWEST_NOVA
    from novapool.fleet.releases import find_release

    with output.refusing(ValueError):
        return find_release(release).nova


def _catalogues(cpu_map: Path | None) -> Catalogues:
    return Catalogues.from_cpu_map(cpu_map) if cpu_map else Catalogues.builtin()


def _is_fleet_file(path: Path) -> bool:
    try:
        # Not a pipe, which can be read only once.
        if path.is_file():
            with path.open("rb") as file:
                return b"openstack_release" in file.read(1 << 16)
    except OSError:
        pass
    return False
