"""A fleet on the lab, with our program and the floor's on one stack."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Literal

import yaml

from bench.fleets import write_fleet
from lab import Lab

Program = Literal["novapool", "floor"]

POOLS = 20
_ROOT = Path(__file__).parents[1]
_SECRETS = ("message_bus_password", "keystone_password", "ceph_key")
_KEYS = {
    "name": "bench",
    "control_plane": {
        "message_bus": {"hosts": ["rabbitmq.example.net"]},
        "keystone": {"auth_url": "https://keystone.example.net/v3"},
    },
}
# Local state is rewritten at every step. Set-up may skip that; nothing that is timed does.
_NO_CHECKPOINTS = {"PULUMI_EXPERIMENTAL": "1", "PULUMI_SKIP_CHECKPOINTS": "true"}


class Site:
    def __init__(self, lab: Lab, folder: Path, most: int) -> None:
        self._lab, self._folder = lab, folder
        self._environment = lab.pulumi_environment(state=folder / "state")
        ours, floor = folder / "novapool", folder / "floor"
        fleet = write_fleet(ours / "fleet", most + 1, pools=POOLS)
        fleet.write_text(yaml.safe_dump(yaml.safe_load(fleet.read_text()) | _KEYS))
        self._hosts_file = fleet.with_name("hosts.yaml")
        self._hosts = sorted(yaml.safe_load(self._hosts_file.read_text()).items())
        self._provided = 0
        floor.mkdir()
        (ours / "stacks").mkdir()
        (floor / "stacks").symlink_to(ours / "stacks")
        shutil.copy(_ROOT / "__main__.py", ours)
        shutil.copy(Path(__file__).with_name("deploy_floor.py"), floor / "__main__.py")
        for project in (ours, floor):
            shutil.copy(_ROOT / "Pulumi.yaml", project)
            (project / ".venv").symlink_to(sys.prefix)
        self.pulumi("novapool", "stack", "init", "--no-select")
        plain = ("--plaintext=fleet=fleet/fleet.yaml", "--plaintext=protect=false")
        secrets = (f"--secret={name}=YmVuY2g=" for name in _SECRETS)
        self.pulumi("novapool", "config", "set-all", *plain, *secrets)

    def host(self, number: int) -> str:
        return str(self._hosts[number][0])

    def declare(self, hosts: int) -> None:
        """List the first so many hosts, and give each a Node and a Nova service."""
        new = [name for name, _ in self._hosts[self._provided : hosts]]
        self._lab.add_nodes(new, real_size=True)
        for start in range(0, len(new), 100):
            self._lab.register_computes(new[start : start + 100], record_only=True)
        self._provided += len(new)
        self._hosts_file.write_text(yaml.dump(dict(self._hosts[:hosts]), Dumper=yaml.CSafeDumper))

    def deploy(self, program: Program) -> None:
        self.pulumi(program, "up", "--yes", "--skip-preview", "--refresh=false", quick=True)

    def resources(self) -> list[dict[str, Any]]:
        """What is deployed now, as the floor takes it."""
        state = json.loads(self.pulumi("novapool", "stack", "export", "--show-secrets"))
        return [
            {key: value for key, value in each.items() if key != "outputs" or not each["custom"]}
            for each in state["deployment"]["resources"]
        ]

    def give_floor(self, resources: list[dict[str, Any]]) -> None:
        (self._folder / "floor" / "resources.json").write_text(json.dumps(resources))

    def changes(self, program: Program) -> list[tuple[str, str]]:
        """The steps of a preview that change something, as operation and resource name."""
        steps = json.loads(self.pulumi(program, "preview", "--json", "--refresh=false"))["steps"]
        named = ((step["op"], step["urn"].rpartition("::")[2]) for step in steps)
        return sorted(step for step in named if step[0] != "same")

    def seconds(self, program: Program, *arguments: str) -> float:
        started = time.perf_counter()
        self.pulumi(program, *arguments)
        return time.perf_counter() - started

    def pulumi(self, program: Program, *arguments: str, quick: bool = False) -> str:
        environment = self._environment | _NO_CHECKPOINTS if quick else self._environment
        done = subprocess.run(
            ["pulumi", *arguments, "--stack=bench", "--non-interactive", "--color=never"],
            cwd=self._folder / program,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(
                f"`pulumi {arguments[0]}` failed:\n{done.stdout[-3000:]}{done.stderr}"
            )
        return done.stdout
