"""A fleet on the lab, with our program and the floor's on one stack."""

import json
import re
import shutil
import time
from pathlib import Path
from typing import Any, Literal

import yaml

from bench.fleets import write_fleet
from lab import Lab
from lab.project import copy_program, pulumi
from novapool.fleet import load_fleet
from novapool.plan import build_plan

Program = Literal["novapool", "floor"]

POOLS = 20
_SECRETS = ("message_bus_password", "keystone_password", "ceph_key")
_KEYS = {
    "name": "bench",
    "timeouts": {"registration": 0},
    "control_plane": {
        "message_bus": {"hosts": ["rabbitmq.example.net"]},
        "keystone": {"auth_url": "https://keystone.example.net/v3"},
    },
}
_COUNT = re.compile(r"\d+ (?:to )?[a-z]+")
# Local state is rewritten at every step. Set-up may skip that; nothing that is timed does.
_NO_CHECKPOINTS = {"PULUMI_EXPERIMENTAL": "1", "PULUMI_SKIP_CHECKPOINTS": "true"}


class Site:
    def __init__(self, lab: Lab, folder: Path, hosts: int) -> None:
        """The fleet can grow to so many hosts."""
        self._lab, self._folder = lab, folder
        self._environment = lab.pulumi_environment(state=folder / "state")
        ours, floor = folder / "novapool", folder / "floor"
        fleet = write_fleet(ours / "fleet", hosts, pools=POOLS)
        fleet.write_text(yaml.safe_dump(yaml.safe_load(fleet.read_text()) | _KEYS))
        self._fleet_file = fleet
        self._hosts_file = fleet.with_name("hosts.yaml")
        self._hosts = sorted(yaml.safe_load(self._hosts_file.read_text()).items())
        copy_program(ours)
        copy_program(floor)
        shutil.copy(Path(__file__).with_name("deploy_floor.py"), floor / "__main__.py")
        (ours / "stacks").mkdir()
        (floor / "stacks").symlink_to(ours / "stacks")
        self.pulumi("novapool", "stack", "init", "--no-select")
        plain = ("--plaintext=fleet=fleet/fleet.yaml", "--plaintext=protect=false")
        secrets = (f"--secret={name}=YmVuY2g=" for name in _SECRETS)
        self.pulumi("novapool", "config", "set-all", *plain, *secrets)

    def host(self, number: int) -> str:
        return str(self._hosts[number][0])

    def establish(self, hosts: int) -> None:
        """Deploy so many hosts, and give one more its Node and Nova service.

        They register after the first `up`, because the lab fills aggregates faster than Nova's API.
        """
        names = [name for name, _ in self._hosts[: hosts + 1]]
        self._lab.add_nodes(names, real_size=True)
        self.declare(hosts)
        self.deploy("novapool")
        self._lab.register_computes(names, record_only=True)
        planned = build_plan(load_fleet(self._fleet_file)).aggregates
        self._lab.fill_aggregates({name: each.members for name, each in planned.items()})
        self.pulumi("novapool", "up", "--yes", "--skip-preview", quick=True)

    def declare(self, hosts: int) -> None:
        """List the first so many hosts."""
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

    def changes(self) -> list[tuple[str, str]]:
        """The steps of a preview that change something, as operation and resource name."""
        steps = json.loads(self.pulumi("novapool", "preview", "--json", "--refresh=false"))["steps"]
        named = ((step["op"], step["urn"].rpartition("::")[2]) for step in steps)
        return sorted(step for step in named if step[0] != "same")

    def timed(self, program: Program, *arguments: str) -> tuple[float, str]:
        """The seconds that a command takes, and how many resources it changes and leaves."""
        started = time.perf_counter()
        output = self.pulumi(program, *arguments)
        seconds = time.perf_counter() - started
        return seconds, ", ".join(_COUNT.findall(output.rsplit("\nResources:\n", 1)[1]))

    def pulumi(self, program: Program, *arguments: str, quick: bool = False) -> str:
        environment = self._environment | _NO_CHECKPOINTS if quick else self._environment
        return pulumi(self._folder / program, environment, *arguments, "--stack=bench")
