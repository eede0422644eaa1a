"""The multi-language package: its schema, and a fleet that the engine constructs remotely."""

import base64
import json
import os
import re
import shutil

import pytest
import yaml
from pydantic.alias_generators import to_camel

from tests.fleets import ROOT, SECRETS, host
from tests.lab.installing import PINNED, install, run_uv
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
    package, generated = stack.folder / PACKAGE, shutil.ignore_patterns(".venv", "__pycache__")
    for name in ("package", "components"):
        shutil.copytree(ROOT / name, package.parent.resolve() / name, ignore=generated)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, package.parent)
    install(package, "--requirement=requirements.txt")
    run(stack, "package", "gen-sdk", PACKAGE, "--language=python", "--out=sdk")
    (stack.folder / ".venv").unlink()
    # As for a program in another language, only the package has novapool itself.
    install(stack.folder, "sdk/python")
    stack.environment.pop("PYTHONPATH", None)
    folders = stack.environment["PATH"].split(os.pathsep)
    others = (each for each in folders if not shutil.which("novapool", path=each))
    stack.environment["PATH"] = os.pathsep.join(others)
    (stack.folder / "__main__.py").write_text(PROGRAM)
    project = stack.folder / "Pulumi.yaml"
    project.write_text(project.read_text() + PLUGINS)
    stack.first_up = stack.pulumi("up", "--yes", "--diff")
    return stack


def test_the_schema_has_what_the_fleet_puts_out(stack):
    printed = run(stack, "package", "get-schema", PACKAGE)
    # Newer engines first tell how they install the package.
    schema = json.loads("{" + re.split(r"^\{", printed, maxsplit=1, flags=re.MULTILINE)[1])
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


def test_the_python_program_takes_the_stack_over_and_changes_no_object(stack):
    shutil.copy(ROOT / "__main__.py", stack.folder)
    run_uv("pip", "install", "--python=.venv", *PINNED, "../novapool", cwd=stack.folder)
    try:
        # The provider now asks the project's own novapool for the credentials.
        changes = set(stack.changes()) - {("delete", "default_0_1_0")}
        assert changes == {("update", "pkg-kubernetes")}
    finally:
        run_uv("pip", "uninstall", "--python=.venv", "novapool", cwd=stack.folder)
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
