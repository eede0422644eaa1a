"""A generated fleet and its stack, on a lab of its own."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml

from bench.fleets import write_fleet
from lab import Lab
from lab.project import copy_program, first_release, pulumi
from novapool.fleet import load_fleet
from novapool.plan import Plan, build_plan

POOLS = 20
_SECRETS = ("message_bus_password", "keystone_password", "ceph_key")
_KEYS = {
    "name": "bench",
    "timeouts": {"registration": 0},
    # `up` gives no new host libvirt by a tag, once real kubelets have reported its digest.
    "kubernetes": {"images": {"libvirt": f"registry.example.net/libvirt@sha256:{'0' * 64}"}},
    "control_plane": {
        "message_bus": {"hosts": ["rabbitmq.example.net"]},
        "keystone": {"auth_url": "https://keystone.example.net/v3"},
    },
}
UP = ("up", "--yes", "--skip-preview")
# Local state is rewritten at every step. Set-up may skip that; nothing that is timed does.
_NO_CHECKPOINTS = {"PULUMI_EXPERIMENTAL": "1", "PULUMI_SKIP_CHECKPOINTS": "true"}


class Site:
    def __init__(self, lab: Lab, folder: Path, hosts: int, old: bool) -> None:
        """One more host has its Node. With `old`, the program is that of the first release."""
        self.lab, self._size, self._project = lab, hosts, folder / "project"
        self._environment = lab.pulumi_environment(state=folder / "state")
        if old:
            self._environment["PYTHONPATH"] = str(first_release(folder))
        self._fleet_file = fleet = write_fleet(self._project / "fleet", hosts + 1, pools=POOLS)
        fleet.write_text(yaml.safe_dump(yaml.safe_load(fleet.read_text()) | _KEYS))
        self._hosts_file = fleet.with_name("hosts.yaml")
        self._hosts = sorted(yaml.load(self._hosts_file.read_text(), yaml.CSafeLoader).items())
        copy_program(self._project)
        (self._project / "stacks").mkdir()
        self.timed("stack", "init", "--no-select")
        secrets = (f"--secret={name}=YmVuY2g=" for name in _SECRETS)
        self.timed("config", "set-all", "--plaintext=fleet=fleet/fleet.yaml", *secrets)
        lab.add_nodes((name for name, _ in self._hosts), real_size=True)
        self._declare(hosts)

    def plan(self) -> Plan:
        return build_plan(load_fleet(self._fleet_file))

    def register(self) -> None:
        names = [name for name, _ in self._hosts]
        for start in range(0, len(names), 250):
            self.lab.register_computes(names[start : start + 250], record_only=True)

    def establish(self) -> None:
        """The hosts register after the first `up`, as the lab fills aggregates faster than Nova."""
        self._set_up(*UP)
        self.register()
        aggregates = self.plan().aggregates
        self.lab.fill_aggregates({name: planned.members for name, planned in aggregates.items()})
        self._set_up(*UP)

    def preview_of_one_more(self, runs: int) -> float:
        self._declare(self._size + 1)
        return min(self.timed("preview") for _ in range(runs))

    def timed(self, *arguments: str) -> float:
        started = time.perf_counter()
        pulumi(self._project, self._environment, *arguments, "--stack=bench")
        return time.perf_counter() - started

    def _set_up(self, *arguments: str) -> None:
        pulumi(self._project, self._environment | _NO_CHECKPOINTS, *arguments, "--stack=bench")

    def _declare(self, hosts: int) -> None:
        self._hosts_file.write_text(yaml.dump(dict(self._hosts[:hosts]), Dumper=yaml.CSafeDumper))


@contextmanager
def new_site(hosts: int, old: bool = False) -> Iterator[Site]:
    # Below /tmp, OpenStack's clients would keep no cache of their plugins, as they do for users.
    with tempfile.TemporaryDirectory(prefix="bench-", dir=Lab.tools.cache_directory()) as scratch:
        lab = Lab.start(Path(scratch, "lab"))
        try:
            yield Site(lab, Path(scratch), hosts, old)
        finally:
            lab.stop()
