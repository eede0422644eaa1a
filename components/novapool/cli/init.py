"""`novapool init`: a new Pulumi project, or a new stack in one."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from novapool.base.words import printable
from novapool.cli import output

if TYPE_CHECKING:
    from novapool.importers.scaffold import Draft


def init(
    stack: Annotated[str, typer.Argument(metavar="STACK", help="The stack's name.")] = "dev",
    folder: Annotated[Path, typer.Option("--dir", help="The project's folder.")] = Path(),
    name: Annotated[
        str | None, typer.Option(help="The fleet's name; by default the stack's.")
    ] = None,
    release: Annotated[
        str | None, typer.Option(help="The control plane's release; by default the newest.")
    ] = None,
    live_migration_interface: Annotated[
        str, typer.Option(help="The interface or CIDR for migrations.")
    ] = "eth1",
    message_bus: Annotated[
        str, typer.Option(help="RabbitMQ's hosts, comma-separated.")
    ] = "rabbitmq.openstack.svc",
    keystone: Annotated[
        str, typer.Option(help="Keystone's URL, as the hosts reach it.")
    ] = "http://keystone-api.openstack.svc:5000/v3",
    project: Annotated[
        str | None, typer.Option(help="A new project's name; by default novapool.")
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Where a new project gets novapool: a git+ or wheel URL."),
    ] = None,
) -> None:
    """Start a Pulumi project, or add a stack to one. Overwrites nothing, and contacts nothing."""
    from novapool.fleet import FleetError
    from novapool.fleet.releases import RELEASES
    from novapool.importers import scaffold

    wishes = scaffold.Wishes(
        stack=stack,
        project=project,
        name=name,
        release=release or RELEASES[-1].name,
        interface=live_migration_interface,
        message_bus=[each.strip() for each in message_bus.split(",")],
        keystone=keystone,
        source=source,
    )
    try:
        drafted = scaffold.draft(folder, wishes)
        scaffold.write(drafted)
    except FleetError as error:
        output.refuse_input(error.problems)
    except OSError as error:
        output.refuse_input([error])
    for path in drafted.files:
        print(f"wrote {printable(str(folder / path))}")
    print(f"\nCheck the values in {drafted.fleet} and list the hosts. Then:\n")
    for command in _next_steps(drafted, stack):
        print(f"  {printable(command)}")


def _next_steps(drafted: "Draft", stack: str) -> list[str]:
    steps = {
        f"cd {shlex.quote(str(drafted.folder))}": drafted.folder != Path(),
        "pulumi install": drafted.is_new_project,
        f"pulumi stack select --create {stack}": True,
        f"pulumi config set fleet {drafted.fleet}": drafted.has_settings,
        "pulumi config set --secret message_bus_password": True,
        "pulumi config set --secret keystone_password": True,
        "pulumi up": True,
    }
    return [command for command, needed in steps.items() if needed]
