"""What the commands that talk to a cluster and a cloud share."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from novapool.cli import output

if TYPE_CHECKING:
    from novapool.cloud.connections import KubernetesConnection, OpenStackConnection

FleetArgument = Annotated[
    Path | None, typer.Argument(metavar="FLEET", help="The fleet file; by default the stack's.")
]
StackOption = Annotated[
    str | None,
    typer.Option(
        "--stack",
        "-s",
        help="Connect as this stack of the project in this folder does, instead of through "
        "KUBECONFIG and OS_CLOUD or OS_*.",
    ),
]
ParallelOption = Annotated[int, typer.Option(min=1, max=256, help="Hosts that are read at once.")]
TimeoutOption = Annotated[int, typer.Option(min=1, help="Seconds that one host has to answer.")]

_SECONDS_BETWEEN_LINES = 5


@contextmanager
def refusing() -> Iterator[None]:
    """Ends the command with a message where a file or an API cannot be used."""
    from novapool.cloud.connections import CloudError
    from novapool.fleet import FleetError

    try:
        yield
    except FleetError as error:
        output.refuse_input(error.problems)
    except BrokenPipeError:
        raise
    except (CloudError, OSError) as error:
        output.refuse_input([error])


def fleet_file(fleet: Path | None, stack: str | None) -> Path:
    from novapool.cloud.project import ProjectStack

    if fleet:
        return fleet
    if not stack:
        output.refuse_input(["name a fleet file, or a stack with --stack"])
    return ProjectStack(stack).fleet_file()


def connections(stack: str | None) -> tuple["KubernetesConnection", "OpenStackConnection"]:
    from novapool.cloud.connections import KubernetesConnection, OpenStackConnection
    from novapool.cloud.project import ProjectStack

    if not stack:
        return KubernetesConnection(), OpenStackConnection()
    try:
        return ProjectStack(stack).connections()
    except ValueError as error:
        output.refuse_input([error])


def progress(doing: str) -> Callable[[int, int], None]:
    """Counts on standard error, and is silent in a short run."""
    last = time.monotonic()

    def show(done: int, total: int) -> None:
        nonlocal last
        if done < total and time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            print(f"{doing}: {done} of {total} hosts", file=sys.stderr, flush=True)

    return show
