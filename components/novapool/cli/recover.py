"""`novapool recover`: the step between a killed `pulumi up` and the next one."""

from typing import Annotated

import typer

from novapool.cli import output
from novapool.cli.preview import StackArgument


def recover(
    stack: StackArgument,
    yes: Annotated[bool, typer.Option("--yes", help="No update of this stack is running.")] = False,
) -> None:
    """After a killed `pulumi up`: unlock the stack and record what that update had created."""
    from novapool.cloud import recovery
    from novapool.cloud.connections import CloudError
    from novapool.cloud.project import ProjectStack

    if not yes:
        typer.confirm(f"This removes the lock. Has every update of {stack} ended?", abort=True)
    try:
        recovery.recover(ProjectStack(stack), print)
    except (CloudError, ValueError) as error:
        output.refuse_input([error])
    print(f"The state is sound. Run `pulumi up --stack {stack}`.")
