"""A copy of the Pulumi project with a stack of its own, driven through the real CLI."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml

from lab.project import copy_program
from lab.waiting import wait_until
from novapool.fleet import load_fleet
from tests.fleets import CONTROL_PLANE, ROOT, SECRETS, fleet_data
from tests.lab.readback import Readback


class Stack:
    seconds = 300

    def __init__(self, lab, folder, name):
        self.lab, self.name, self.folder = lab, name, folder / "project"
        self.live = Readback(lab, name)
        self.environment = lab.pulumi_environment(state=folder / "state")
        self.fleet_file = self.folder / "stacks" / name / "fleet.yaml"
        shutil.copytree(ROOT / "stacks", self.folder / "stacks")
        copy_program(self.folder)
        self.data = None

    def init(self, secrets=SECRETS):
        self.pulumi("stack", "init", self.name)
        if secrets:
            pairs = [f"--secret={key}={value}" for key, value in secrets.items()]
            self.pulumi("config", "set-all", *pairs)
        return self

    def declare(self, hosts, defaults=None, **keys):
        """Write a fleet file; later edits go through `edit`."""
        keys.setdefault("timeouts", {"rollout": 60, "registration": 0})
        self.data = fleet_data(hosts, defaults, name=self.name, control_plane=CONTROL_PLANE, **keys)
        self.fleet_file.parent.mkdir()
        fleet = str(self.fleet_file.relative_to(self.folder))
        settings = {"config": {"novapool:fleet": fleet, "novapool:protect": False}}
        (self.folder / "stacks" / f"Pulumi.{self.name}.yaml").write_text(yaml.dump(settings))
        with self.edit():
            return self

    @contextmanager
    def edit(self):
        yield self.data
        self.fleet_file.write_text(yaml.dump(self.data))

    def provide_hosts(self, hosts=None, record_only=True):
        """Give the fleet's hosts, or just these, a Node and a Nova service."""
        fleet = load_fleet(self.fleet_file)
        hosts = list(fleet.hosts) if hosts is None else hosts
        self.lab.add_nodes(map(fleet.node_name, hosts))
        self.lab.register_computes(map(fleet.service_name, hosts), record_only=record_only)
        return self

    def start(self, *arguments, program=("pulumi", "--non-interactive", "--color=never")):
        return subprocess.Popen(
            [*program, *arguments],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def finish(self, process, succeeds=True):
        try:
            output, _ = process.communicate(timeout=self.seconds)
        except BaseException:
            kill(process)
            raise
        assert (process.returncode == 0) is succeeds, output.rpartition("Diagnostics:")[2]
        # Pulumi's SDK prints one of its own if the engine stops while it is registering.
        assert "Traceback" not in output or "monitor has terminated" in output, output
        return output

    def pulumi(self, *arguments, succeeds=True):
        return self.finish(self.start(*arguments), succeeds)

    def novapool(self, *arguments, succeeds=True):
        process = self.start(*arguments, program=(sys.executable, "-m", "novapool"))
        return self.finish(process, succeeds)

    def up(self, *options, succeeds=True):
        return self.pulumi("up", "--yes", "--skip-preview", *options, succeeds=succeeds)

    @contextmanager
    def killed_up(self):
        """An `up` that runs until the block ends."""
        running = self.start("up", "--yes", "--skip-preview")
        try:
            yield running
            assert running.poll() is None, running.stdout.read()
        finally:
            kill(running)
            running.communicate()

    def kill_up_when(self, condition):
        with self.killed_up() as running:
            wait_until(lambda: condition() or running.poll() is not None, "the moment", 180)

    def preview(self, *options, succeeds=True):
        return self.pulumi("preview", *options, succeeds=succeeds)

    def changes(self, *options):
        """The steps of a preview that change something, as (operation, resource name)."""
        steps = json.loads(self.preview("--json", *options))["steps"]
        return [
            (step["op"], step["urn"].rpartition("::")[2])
            for step in steps
            if step["op"] not in ("same", "refresh", "read")
        ]

    def comment(self, *options, succeeds=True):
        """From `novapool preview`, with an impact that is empty."""
        arguments = ("preview", self.name, "--base", self.fleet_file, *options)
        return self.novapool(*arguments, succeeds=succeeds)

    def add_pack(self):
        """Copies the policy pack, and returns the options with which Pulumi runs it."""
        shutil.copytree(ROOT / "policy", self.folder / "policy")
        return "--policy-pack", "policy", "--policy-pack-config", f"policy/{self.name}.json"

    def destroy(self):
        return self.pulumi("destroy", "--yes", "--skip-preview")


def kill(process):
    """Pulumi's plugins have process groups of their own, and would outlive it."""
    for pid in (process.pid, *(int(each.name) for each in Path("/proc").glob("[0-9]*"))):
        with suppress(ProcessLookupError):
            if os.getsid(pid) == process.pid:
                os.kill(pid, signal.SIGKILL)


def reported(output, rule):
    """The hosts that Pulumi's output names under a rule."""
    lines = [line.strip() for line in output.splitlines()]
    return {
        name
        for line, below in itertools.pairwise(lines)
        if f"[{rule}]" in line and below.startswith("hosts: ")
        for name in below.removeprefix("hosts: ").split(", ")
    }
