"""The checkout's Pulumi program, in a folder of its own and against a lab."""

import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from lab.environment import CHECKOUT
from lab.errors import LabError
from lab.handle import Lab
from novapool.fleet import FleetError, load_fleet


def copy_program(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("Pulumi.yaml", "__main__.py"):
        shutil.copy(CHECKOUT / name, folder)
    (folder / ".venv").symlink_to(sys.prefix)


def first_release(folder: Path) -> Path:
    """Unpacks the source that defines format version 1, and returns it for PYTHONPATH."""
    source = subprocess.check_output(["git", "archive", "82525bd", "components"], cwd=CHECKOUT)
    subprocess.run(["tar", "-x"], input=source, cwd=folder, check=True)
    return folder / "components"


def pulumi(folder: Path, environment: Mapping[str, str], *arguments: str) -> str:
    """What the command prints."""
    done = subprocess.run(
        ["pulumi", *arguments, "--non-interactive", "--color=never"],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        lines = (done.stdout.rpartition("Diagnostics:")[2] + done.stderr).splitlines()
        raise LabError("\n".join([f"`pulumi {arguments[0]}` failed:", *(s[:400] for s in lines)]))
    return done.stdout


def provide_hosts(lab: Lab, fleet_file: Path) -> None:
    """Give each of the fleet's hosts a Node, and a nova-compute on the fake driver."""
    try:
        fleet = load_fleet(fleet_file)
    except FleetError as error:
        raise LabError(f"{fleet_file} cannot be used:\n{error}") from None
    lab.add_nodes(map(fleet.node_name, fleet.hosts))
    lab.register_computes(map(fleet.service_name, fleet.hosts))
