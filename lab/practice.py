"""`make practice`: a copy of the project with `prod` deployed, to follow the runbooks in."""

import shlex
import shutil
import subprocess
from pathlib import Path

from lab import commands, project, shell
from lab.environment import CHECKOUT
from lab.errors import LabError
from lab.handle import Lab
from lab.tools.cache import say

FLEET = Path("stacks/prod/fleet.yaml")
_SECRETS = (
    *("message_bus_password", "keystone_password", "neutron_password"),
    *("ceph_key", "cinder_ceph_key"),
)
_COMMITTER = ("-c", "user.name=lab", "-c", "user.email=lab@example.net", "-c", "commit.gpgsign=no")


def practice(directory: Path, engine: str) -> None:
    commands.setup(engine)
    lab = commands.up(directory)
    folder = prepare(lab, engine)
    settings = lab.directory / "practice.sh"
    settings.write_text(f"{shell.exports(lab, engine)}cd {shlex.quote(str(folder))}\n")
    print(
        f"`prod` is deployed from {folder}. To follow docs/runbooks.md there:\n\n"
        f"    source {shlex.quote(str(settings))}\n\n"
        "Run `make practice` again after you add hosts: it gives them a Node and a Nova service.\n"
        "`make demo-stop` stops the lab."
    )


def prepare(lab: Lab, engine: str | None = None) -> Path:
    """The copy's folder. Once it is deployed, this only provides the hosts that are new in it."""
    folder, environment = lab.directory / "practice", lab.pulumi_environment(engine)
    if not folder.exists():
        project.copy_program(folder)
        for name in ("stacks", "policy"):
            shutil.copytree(CHECKOUT / name, folder / name)
        for script, name in (("reboot.sh", "patch-host"), ("power.sh", "power")):
            shutil.copy(CHECKOUT / "lab" / script, folder / name)
        (folder / ".gitignore").write_text(".venv\n__pycache__\nnight.json\n")
    project.provide_hosts(lab, folder / FLEET)
    if (folder / ".git").exists():
        return folder
    say("deploying prod")
    secrets = (f"--secret={name}=cHJhY3RpY2U=" for name in _SECRETS)
    project.pulumi(folder, environment, "stack", "select", "--create", "prod")
    project.pulumi(folder, environment, "config", "set-all", *secrets)
    project.pulumi(folder, environment, "up", "--yes", "--skip-preview")
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start from the example"]):
        if subprocess.run(["git", *_COMMITTER, *step], cwd=folder).returncode:
            raise LabError(f"`git {step[0]}` failed in {folder}.")
    return folder
