"""The commands that write a first fleet file without a cluster or a cloud."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from novapool.cli import output
from novapool.fleet import FleetError
from novapool.fleet.releases import RELEASES
from novapool.importers import mosk, options, scaffold
from novapool.importers.conversion import Conversion, fleet_text, report_lines
from novapool.report.importers import init_text

HostsOption = Annotated[
    Path,
    Option(
        "--hosts",
        metavar="HOSTS",
        help="A hosts file, a fleet file, or the output of `kubectl get nodes -o yaml|json`.",
    ),
]
NameOption = Annotated[str | None, Option(help="The fleet's name.")]
InterfaceOption = Annotated[
    str | None, Option(help="The default interface or CIDR for migrations.")
]
_RELEASE = "The OpenStack release, by number or code name."


@output.refusing(FleetError, OSError)
def init(
    stack: Annotated[str, Argument(metavar="STACK", help="The stack's name.")] = "dev",
    folder: Annotated[Path, Option("--dir", help="The project's folder.")] = Path(),
    name: Annotated[str | None, Option(help="The fleet's name; by default the stack's.")] = None,
    release: Annotated[
        str | None, Option(help="The control plane's release; by default the newest.")
    ] = None,
    live_migration_interface: Annotated[
        str, Option(help="The interface or CIDR for migrations.")
    ] = "eth1",
    message_bus: Annotated[
        str, Option(help="RabbitMQ's hosts, comma-separated.")
    ] = "rabbitmq.openstack.svc",
    keystone: Annotated[
        str, Option(help="Keystone's URL, as the hosts reach it.")
    ] = "http://keystone-api.openstack.svc:5000/v3",
    project: Annotated[
        str | None, Option(help="A new project's name; by default novapool.")
    ] = None,
    source: Annotated[
        str | None,
        Option(metavar="URL", help="Where a new project gets novapool: a git+ or wheel URL."),
    ] = None,
) -> None:
    wishes = scaffold.Wishes(
        stack=stack,
        project=project,
        name=name,
        release=release or RELEASES[-1].name,
        interface=live_migration_interface,
        message_bus=_items([message_bus]),
        keystone=keystone,
        source=source,
    )
    drafted = scaffold.draft(folder, wishes)
    scaffold.write(drafted)
    output.print_lines(init_text(drafted, stack))


@output.refusing(FleetError)
def import_(
    files: Annotated[
        list[Path],
        Argument(
            metavar="FILE...",
            help="nova.conf files or OpenStack-Helm values, and optionally ceph.conf, "
            "libvirtd.conf and qemu.conf. A path that names a host or a label is for those hosts.",
        ),
    ],
    hosts: HostsOption,
    release: Annotated[str, Option(help=_RELEASE)],
    name: NameOption = None,
    live_migration_interface: InterfaceOption = None,
) -> None:
    _print(options.convert(files, hosts, release, name, live_migration_interface))


@output.refusing(FleetError)
def import_mosk(
    deployment: Annotated[
        Path, Argument(metavar="OSDPL", help="An OpenStackDeployment, or just its `spec:`.")
    ],
    hosts: HostsOption,
    name: NameOption = None,
    release: Annotated[str | None, Option(help=_RELEASE)] = None,
    live_migration_interface: InterfaceOption = None,
    message_bus: Annotated[
        list[str] | None, Option(help="The cell's RabbitMQ hosts, comma-separated or repeated.")
    ] = None,
    ceph_fsid: Annotated[str | None, Option(help="The Ceph cluster's id.")] = None,
    ceph_monitors: Annotated[
        list[str] | None, Option(help="The Ceph monitors, comma-separated or repeated.")
    ] = None,
    ceph_pool: Annotated[str | None, Option(help="The RBD pool for guests' disks.")] = None,
    ceph_user: Annotated[str | None, Option(help="Nova's Ceph user.")] = None,
    ceph_secret_uuid: Annotated[
        str | None, Option(help="The rbd_secret_uuid that running guests refer to.")
    ] = None,
) -> None:
    ceph = {
        "fsid": ceph_fsid,
        "monitors": _items(ceph_monitors),
        "pool": ceph_pool,
        "user": ceph_user,
        "secret_uuid": ceph_secret_uuid,
    }
    given_ceph = {key: value for key, value in ceph.items() if value}
    given = mosk.Given(name, release, live_migration_interface, given_ceph, _items(message_bus))
    _print(mosk.convert(deployment, hosts, given))


def _print(conversion: Conversion) -> None:
    print(fleet_text(conversion), end="")
    output.print_lines(report_lines(conversion), stderr=True)


def _items(given: list[str] | None) -> list[str]:
    return [item.strip() for text in given or () for item in text.split(",")]
