"""What running clouds and other people's programs rely on. `PIN=write pytest` accepts a change."""

import hashlib
import importlib
import json
import os

import pytest
from typer.testing import CliRunner

from novapool.cli.main import app
from novapool.fleet import load_fleet
from novapool.plan import build_plan
from novapool.render import render_fleet
from tests.fleets import CPUS, ROOT

FLEETS = sorted([*ROOT.glob("stacks/*/fleet.yaml"), *ROOT.glob("tests/fleet/stored/*/fleet.yaml")])
PROD, STAGING = (ROOT / "stacks" / name / "fleet.yaml" for name in ("prod", "staging"))
COMMANDS = [
    ("check", PROD),
    ("why", PROD, "prd-01", "prd-15"),
    ("explain", "prd-01", "--fleet", PROD),
    ("control-plane", PROD),
    ("impact", STAGING, PROD),
    ("cpu", CPUS / "rome.domcapabilities.xml"),
    ("baseline", *(CPUS / f"{cpu}.domcapabilities.xml" for cpu in ("rome", "milan"))),
]
IMPORTS = {
    "novapool.fleet": "Fleet fleet_from_data load_fleet",
    "novapool.plan": "build_plan",
    "novapool.plan.migration": "HostKind Paths judge kind_of migration",
    "novapool.policy.pack": "serve",
    "novapool.resources": "ComputeFleet ComputeFleetArgs ComputeNodes ComputeNodesArgs ComputePool"
    " ComputePoolArgs Deployment HostAggregates HostAggregatesArgs KubernetesConnection Libvirt"
    " LibvirtArgs OpenStackConnection OpenStackLogin args_from_config conclude kubernetes_provider"
    " openstack_provider",
    "novapool.resources.package": "serve",
}


def assert_pinned(name, lines, meaning):
    file = ROOT / "tests" / "pinned" / f"{name}.txt"
    if os.environ.get("PIN") == "write":
        file.write_text("".join(f"{line}\n" for line in lines))
    assert lines == file.read_text().splitlines(), f"{meaning} If you mean it, set PIN=write."


def digest(data):
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:12]


def key_paths(data, path=""):
    if isinstance(data, dict):
        return {path}.union(*(key_paths(value, f"{path}.{key}") for key, value in data.items()))
    if isinstance(data, list):
        return {path}.union(*(key_paths(item, f"{path}[]") for item in data))
    return {path}


@pytest.fixture(scope="module")
def objects():
    return {
        f"{file.parent.name} {manifest['kind']} {manifest['metadata']['name']}": manifest
        for file in FLEETS
        for manifest in render_fleet(build_plan(load_fleet(file)))
    }


def test_no_pod_restarts(objects):
    lines = [
        f"{name} {digest(manifest['spec']['template'])}"
        for name, manifest in objects.items()
        if manifest["kind"] == "DaemonSet"
    ]
    assert_pinned("pods", lines, "This change restarts or outdates these pods in every cloud.")


def test_no_object_changes(objects):
    lines = [f"{name} {digest(manifest)}" for name, manifest in objects.items()]
    assert_pinned("objects", lines, "This change shows in the preview of every deployed stack.")


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_the_json_keeps_its_keys(command):
    done = CliRunner().invoke(app, [*map(str, command), "--json"], catch_exceptions=False)
    # One of the many hosts stands for all.
    paths = {
        path
        for path in key_paths(json.loads(done.stdout))
        if ".prd-" not in path.replace(".prd-01", "")
    }
    assert_pinned(command[0], sorted(paths - {""}), "Users' scripts read these keys.")


@pytest.mark.parametrize("module", IMPORTS)
def test_the_documented_names_can_be_imported(module):
    found = importlib.import_module(module)
    assert [name for name in IMPORTS[module].split() if not hasattr(found, name)] == []
