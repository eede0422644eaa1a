"""The multi-language package: its schema, and a fleet that the engine constructs remotely."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys

import pytest
import yaml
from pydantic.alias_generators import to_camel

from lab.tools.python import uv, uv_environment
from tests.fleets import ROOT, SECRETS, host
from tests.lab.stack import kill, reported

pytestmark = pytest.mark.engine

MANUAL = (ROOT / "docs/components.md").read_text().partition("## Other languages")[2]
PROGRAM, PLUGINS = re.findall(r"```(?:python|yaml)\n(.*?)```", MANUAL, re.DOTALL)
UP = ("up", "--yes", "--skip-preview")
PACKAGE = "../novapool/package"
TYPED = """
import os
import pulumi
import pulumi_novapool as novapool

spec = novapool.FleetSpecArgs(
    name="pkg",
    openstack_release="2025.1",
    hosts_file=os.path.abspath("hosts.yaml"),
    pools={
        "default": novapool.PoolArgs(
            vcpu_type=["host-model"],
            live_migration_interface="eth1",
            images=novapool.ImagesArgs(backend="qcow2"),
        )
    },
    control_plane=novapool.ControlPlaneArgs(
        message_bus=novapool.MessageBusArgs(hosts=["rabbitmq.example.net"]),
        keystone=novapool.KeystoneArgs(
            auth_url=pulumi.Output.from_input("https://keystone.example.net/v3")
        ),
    ),
)
names = ("message_bus_password", "keystone_password")
secrets = {name: pulumi.Config().require_secret(name) for name in names}
novapool.ComputeFleet("fleet", spec=spec, secrets=secrets, protect=False)
"""


def run(stack, *arguments, succeeds=True):
    """Pulumi's SDK prints a traceback for any remote error, and `package` leaves its plugin."""
    process = stack.start(*arguments)
    try:
        output, _ = process.communicate(timeout=stack.seconds)
    finally:
        kill(process)
    assert (process.returncode == 0) is succeeds, output
    assert "novapool/resources" not in output, output
    return output


@pytest.fixture(scope="module")
def stack(new_stack):
    hosts = {"pkg-1": host(), "pkg-2": host()}
    stack = new_stack("pkg").declare(hosts).init().provide_hosts(record_only=False)
    package = shutil.copytree(ROOT / "package", stack.folder / PACKAGE, symlinks=True)
    if not (package / ".venv").exists():
        (package / ".venv").symlink_to(sys.prefix)
    run(stack, "package", "gen-sdk", PACKAGE, "--language=python", "--out=sdk")
    install = ("pip", "install", "--python=.venv", "--no-deps", "--target=site", "sdk/python")
    subprocess.run([uv(), *install], cwd=stack.folder, env=uv_environment(), check=True)
    path = [str(stack.folder / "site"), stack.environment.get("PYTHONPATH")]
    stack.environment["PYTHONPATH"] = os.pathsep.join(filter(None, path))
    (stack.folder / "__main__.py").write_text(PROGRAM)
    project = stack.folder / "Pulumi.yaml"
    project.write_text(project.read_text() + PLUGINS)
    stack.first_up = stack.pulumi("up", "--yes", "--diff")
    return stack


def test_the_schema_has_what_the_fleet_puts_out(stack):
    schema = json.loads(run(stack, "package", "get-schema", PACKAGE))
    fleet = schema["resources"]["novapool:index:ComputeFleet"]
    assert fleet["isComponent"]
    assert fleet["inputProperties"]["secrets"]["secret"]
    state = json.loads(stack.pulumi("stack", "export"))["deployment"]["resources"]
    (outputs,) = (r["outputs"] for r in state if r["type"] == "novapool:index:ComputeFleet")
    assert set(map(to_camel, outputs)) == fleet["properties"].keys()


def test_it_deploys_and_keeps_secrets_secret(stack):
    pods = ["libvirt", "nova-compute-default"]
    assert stack.live.running() == {"pkg-1": pods, "pkg-2": pods}
    assert stack.live.aggregates()["pool-default"] == ["pkg-1", "pkg-2"]
    assert json.loads(stack.pulumi("stack", "output", "--json")) == {"pools": {"default": 2}}
    secrets = (secret["data"] for secret in stack.live.objects("secrets"))
    (encoded,) = (files["credentials.conf"] for files in secrets if "credentials.conf" in files)
    assert SECRETS["keystone_password"] in base64.b64decode(encoded).decode()
    shown = stack.first_up + stack.pulumi("stack", "export")
    assert [each for each in (*SECRETS.values(), encoded) if each in shown] == []


def test_the_python_program_takes_the_stack_over_without_a_change(stack):
    shutil.copy(ROOT / "__main__.py", stack.folder)
    try:
        assert [step for step in stack.changes() if step[1] != "default_0_1_0"] == []
    finally:
        (stack.folder / "__main__.py").write_text(PROGRAM)


def test_typed_pools_change_nothing_that_their_file_deployed(stack):
    (stack.folder / "hosts.yaml").write_text(yaml.dump(stack.data["hosts"]))
    (stack.folder / "__main__.py").write_text(TYPED)
    try:
        assert stack.changes() == []
    finally:
        (stack.folder / "__main__.py").write_text(PROGRAM)


def test_the_guard_is_in_force(stack):
    before = stack.live.pods()
    with stack.edit() as fleet:
        removed = fleet["hosts"].pop("pkg-1")
    try:
        with stack.live.server(host="pkg-1"):
            output = run(stack, *UP, succeeds=False)
    finally:
        with stack.edit() as fleet:
            fleet["hosts"]["pkg-1"] = removed
    assert reported(output, "guard-remove-host") == {"pkg-1"}, output
    assert stack.live.pods() == before


def test_a_stalled_rollout_fails_the_update(stack):
    with stack.edit() as fleet:
        fleet["defaults"]["nova_compute_image"] = "never-ready:1"
        fleet["timeouts"]["rollout"] = 2
    assert reported(run(stack, *UP, succeeds=False), "rollout")
