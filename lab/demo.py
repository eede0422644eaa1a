"""`make demo`: the dev stack, deployed to a lab by the real Pulumi CLI."""

import shlex
import subprocess
from pathlib import Path

from rich.console import Console

from lab import commands, overview, project, shell
from lab.environment import CHECKOUT
from lab.errors import LabError
from lab.handle import Lab
from lab.tools.cache import say

_FLEET = Path("stacks/dev/fleet.yaml")


def demo(directory: Path, engine: str) -> None:
    commands.setup(engine)
    lab = commands.up(directory)
    say("creating a Node and a fake-driver compute for each host")
    project.provide_hosts(lab, CHECKOUT / _FLEET)
    settings = lab.directory / "env.sh"
    settings.write_text(shell.exports(lab, engine))

    _pulumi(lab, engine, "stack", "select", "--create", "dev")
    _pulumi(lab, engine, "up", "--yes")

    console = Console()
    for table in overview.tables(lab):
        console.print(table, "")
    print(
        "The lab is still running. To explore it:\n\n"
        f"    source {shlex.quote(str(settings))}\n"
        "    kubectl get daemonsets,pods,configmaps --all-namespaces\n"
        "    novapool status --stack dev --no-exec    # the lab's pods run no containers\n"
        "    pulumi stack output\n"
        f"    pulumi preview --diff    # after an edit to {_FLEET}\n\n"
        "`make demo` applies an edit, new hosts included. `make demo-stop` stops the lab."
    )


def _pulumi(lab: Lab, engine: str, *arguments: str) -> None:
    command = ["pulumi", *arguments]
    say(shlex.join(command))
    if subprocess.run(command, cwd=CHECKOUT, env=lab.pulumi_environment(engine)).returncode:
        raise LabError(
            f"`{shlex.join(command)}` failed. The lab is still running, with its logs in "
            f"{lab.directory / 'logs'}; `make demo-stop` stops it."
        )
