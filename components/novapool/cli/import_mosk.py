"""`novapool import-mosk`: a fleet file from an OpenStackDeployment and its hosts."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from novapool.cli import output


def import_mosk(
    deployment: Annotated[
        Path,
        typer.Argument(metavar="OSDPL", help="An OpenStackDeployment, or just its `spec:`."),
    ],
    hosts: Annotated[
        Path,
        typer.Option(
            "--hosts",
            metavar="HOSTS",
            help="A hosts file, a fleet file, or the output of `kubectl get nodes -o yaml|json`.",
        ),
    ],
    name: Annotated[str | None, typer.Option(help="The fleet's name.")] = None,
    release: Annotated[
        str | None, typer.Option(help="The OpenStack release, by number or code name.")
    ] = None,
    live_migration_interface: Annotated[
        str | None, typer.Option(help="The default interface or CIDR for migrations.")
    ] = None,
    message_bus: Annotated[
        list[str] | None,
        typer.Option(help="The cell's RabbitMQ hosts, comma-separated or repeated."),
    ] = None,
    ceph_fsid: Annotated[str | None, typer.Option(help="The Ceph cluster's id.")] = None,
    ceph_monitors: Annotated[
        list[str] | None, typer.Option(help="The Ceph monitors, comma-separated or repeated.")
    ] = None,
    ceph_pool: Annotated[str | None, typer.Option(help="The RBD pool for guests' disks.")] = None,
    ceph_user: Annotated[str | None, typer.Option(help="Nova's Ceph user.")] = None,
    ceph_secret_uuid: Annotated[
        str | None, typer.Option(help="The rbd_secret_uuid that running guests refer to.")
    ] = None,
) -> None:
    """Convert MOSK's compute settings to a fleet file, and list what is not carried over."""
    from novapool.fleet import FleetError
    from novapool.importers import mosk

    ceph = {
        "fsid": ceph_fsid,
        "monitors": _items(ceph_monitors),
        "pool": ceph_pool,
        "user": ceph_user,
        "secret_uuid": ceph_secret_uuid,
    }
    given = mosk.Given(
        name,
        release,
        live_migration_interface,
        {k: v for k, v in ceph.items() if v},
        _items(message_bus),
    )
    try:
        conversion = mosk.convert(deployment, hosts, given)
    except FleetError as error:
        output.refuse_input(error.problems)
    print(mosk.fleet_text(conversion), end="")
    print("\n".join(mosk.report_lines(conversion)), file=sys.stderr)


def _items(options: list[str] | None) -> list[str]:
    return [each.strip() for text in options or () for each in text.split(",")]
