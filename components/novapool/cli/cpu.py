"""The commands on CPU descriptions. They load the fleet's packages only for an option that asks."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from novapool.cli import output
from novapool.cpu import NEWEST_NOVA, Catalogues, CpuInputError, advise_baseline
from novapool.cpu.host import files_by_host, identify_files
from novapool.report.cpu import baseline_json, baseline_text, cpu_json, cpu_text

LibvirtOption = Annotated[
    str | None,
    Option(metavar="VERSION", help="The hosts' libvirt. Default: the newest catalogued."),
]
ReleaseOption = Annotated[
    str | None,
    Option(metavar="NAME", help="The OpenStack release, such as 2025.1. Default: newest."),
]
CpuMapOption = Annotated[
    Path | None,
    Option(metavar="FOLDER", help="A libvirt cpu_map to use instead of the catalogues."),
]


@output.refusing(CpuInputError)
def cpu(
    files: Annotated[
        list[Path],
        Argument(metavar="FILE...", help="Descriptions of one host's CPU, in any format."),
    ],
    libvirt: LibvirtOption = None,
    release: ReleaseOption = None,
    cpu_map: CpuMapOption = None,
    as_json: output.JsonOption = False,
) -> None:
    nova = _nova_version(release)
    (host,) = identify_files({"host": files}, libvirt, _catalogues(cpu_map)).values()
    output.show(cpu_json(host, nova) if as_json else cpu_text(host, nova))


@output.refusing(CpuInputError)
def baseline(
    files: Annotated[
        list[Path] | None,
        Argument(
            metavar="[FILE]...",
            help="A CPU description for each host. NAME.capabilities.xml and "
            "NAME.domcapabilities.xml count as one host.",
        ),
    ] = None,
    fleet: Annotated[
        Path | None, Option(metavar="FILE", help="Take the hosts from a fleet file.")
    ] = None,
    pool: Annotated[
        str | None, Option(metavar="NAME", help="With --fleet: only this pool's hosts.")
    ] = None,
    libvirt: LibvirtOption = None,
    release: ReleaseOption = None,
    cpu_map: CpuMapOption = None,
    as_json: output.JsonOption = False,
    all_flags: Annotated[
        bool, Option("--all-flags", help="Name every flag that is given up or gained.")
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
    found = advice, hosts, without_facts
    output.show(baseline_json(*found) if as_json else baseline_text(*found, all_flags))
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
    with suppress(OSError):
        if path.is_file():  # Not a pipe, which can be read only once.
            with path.open("rb") as file:
                return b"openstack_release" in file.read(1 << 16)
    return False
