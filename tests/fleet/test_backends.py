"""A new image backend is one class: here one is added to a copy of the package, and then used."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import novapool
from novapool.fleet.backends import Disks
from tests.fleets import fleet_data, host

NEW_BACKEND = """

class Vstorage(Backend):
    kind = "vstorage"
    title = "Virtuozzo Storage"
    images_types = ("ploop",)
    field_options = {"cache": "libvirt.vzstorage_cache_path"}
    presets = {"libvirt.disk_cachemodes": "file=none"}
    required = ("cache",)
    node_folders = ("/etc/vstorage",)
    is_shared = True

    cache: Word | None = None

    @property
    def place(self) -> str:
        return str(self.cache)
"""
PROGRAM = """
import datetime, json
from novapool.fleet import load_fleet
from novapool.plan import build_plan
from novapool.rules import check
from novapool.plan.migration import judge, kind_of
from novapool.readback.conf import read_nova_conf
from novapool.readback.host import import_options
from novapool.render import render_pool

plan = build_plan(load_fleet("fleet.yaml"))
pool, release = render_pool(plan, "default"), plan.fleet.release
nova_conf = pool.config_map["data"]["nova.conf"]
options, _ = read_nova_conf([("nova.conf", nova_conf)], release)
moves = {host: judge(kind_of(plan, "a"), kind_of(plan, host)) for host in ("b", "c", "d")}
print(json.dumps({
    "nova_conf": nova_conf,
    "daemon_set": pool.daemon_set,
    "read_back": import_options(options, release).settings["images"],
    "blockers": {host: [why.message for why in move.blockers] for host, move in moves.items()},
    "findings": [finding.message for finding in check(plan, datetime.date.today())],
}))
"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backend")
    package = shutil.copytree(Path(novapool.__file__).parent, folder / "novapool")
    with (package / "fleet" / "backends.py").open("a") as source:
        source.write(NEW_BACKEND)
    pools = {
        "other": {"images": {"vstorage": {"cache": "two"}}},
        "files": {
            "images": {"backend": "raw"},
            "nova_conf": {"libvirt": {"vzstorage_cache_path": "x"}},
        },
        "unfinished": {"images": {"vstorage": {"cache": None}}},
    }
    hosts = {"a": host(), "b": host(), "c": host(use="other"), "d": host(use="files")}
    fleet = fleet_data(
        hosts,
        {"images": {"backend": "vstorage", "vstorage": {"cache": "one"}}},
        pools={name: {"match": {"use": name}, **pool} for name, pool in pools.items()},
    )
    (folder / "fleet.yaml").write_text(yaml.dump(fleet))
    command, environment = [sys.executable, "-c", PROGRAM], os.environ | {"PYTHONPATH": str(folder)}
    return json.loads(subprocess.check_output(command, cwd=folder, env=environment))


def test_it_is_rendered(seen):
    lines = {"images_type = ploop", "vzstorage_cache_path = one", "disk_cachemodes = file=none"}
    assert lines <= set(seen["nova_conf"].splitlines())
    assert seen["daemon_set"]["metadata"]["annotations"]["novapool/storage"] == "vstorage:one"
    volumes = seen["daemon_set"]["spec"]["template"]["spec"]["volumes"]
    assert "etc-vstorage" in [volume["name"] for volume in volumes]


def test_it_is_read_back(seen):
    assert seen["read_back"] == {"backend": "vstorage", "vstorage": {"cache": "one"}}


def test_guests_migrate_only_within_one_store(seen):
    assert seen["blockers"]["b"] == []
    assert "any two Virtuozzo Storage hosts" in seen["blockers"]["c"][0]
    assert "on vstorage at one and the destination on raw" in seen["blockers"]["d"][0]


def test_its_fields_are_checked_and_own_their_options(seen):
    assert {
        "pool unfinished uses Virtuozzo Storage without `images.vstorage.cache`",
        "nova_conf: [libvirt] vzstorage_cache_path belongs to `images.vstorage.cache`",
    } <= set(seen["findings"])


def test_a_deployed_backend_that_is_not_known_blocks_moves_to_others():
    deployed = Disks.of("future:place")
    assert "converts no disk" in deployed.backend.migration_fault(deployed, Disks.of("qcow2"))
