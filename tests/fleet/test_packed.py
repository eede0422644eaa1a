"""A packed fleet stands for the deployed one, long after its files have changed or gone."""

import json
import shutil

import pytest
import yaml

from novapool.fleet import fleet_from_data, load_fleet
from novapool.fleet.packed import pack, unpack
from novapool.impact.compare import compare
from novapool.impact.deployed import guarded_changes
from novapool.plan import build_plan
from novapool.render import render_fleet
from novapool.rules.catalogue import judge
from tests.fleet import test_python
from tests.fleet.test_stored import FOLDERS
from tests.fleets import ROOT, fleet_data, host
from tests.render.fleets import EVERYTHING

FILES = [*(folder / "fleet.yaml" for folder in FOLDERS), *sorted(ROOT.glob("stacks/*/fleet.yaml"))]


def assert_stands_for(text, plan):
    unpacked = build_plan(unpack(text))
    assert list(render_fleet(unpacked)) == list(render_fleet(plan))
    assert (unpacked.aggregates, unpacked.flavors) == (plan.aggregates, plan.flavors)
    change = compare(unpacked, plan)
    assert (change.effects, change.lost, change.gained, change.old_guests) == ({}, [], [], [])
    assert (judge("change", change), guarded_changes(*change.deployed)) == ([], [])
    # Waivers are not packed, since only the new fleet's count.
    assert [each for each in change.others if not each[0].startswith("waiver of")] == []


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.parent.name)
def test_a_fleet_file_unpacks_to_the_same_plan(file):
    fleet = load_fleet(file)
    assert_stands_for(pack(fleet), build_plan(fleet))


def test_a_python_fleet_unpacks_to_the_same_plan(tmp_path):
    fleet = load_fleet(test_python.write(tmp_path))
    assert_stands_for(pack(fleet), build_plan(fleet))


def test_a_fleet_with_every_kind_of_setting_unpacks_to_the_same_plan():
    fleet = fleet_from_data(EVERYTHING)
    assert_stands_for(pack(fleet), build_plan(fleet))


def test_a_fleet_with_its_own_cpu_map_needs_none_of_its_files(tmp_path):
    folder = shutil.copytree(FOLDERS[0], tmp_path / "fleet")
    fleet = load_fleet(folder / "fleet.yaml")
    text = pack(fleet)
    shutil.rmtree(folder)

    assert_stands_for(text, build_plan(fleet))
    assert "map/x86_small.xml" in json.loads(text)["files"]


def test_a_cpu_map_may_include_a_file_of_any_name(tmp_path):
    folder = shutil.copytree(FOLDERS[0], tmp_path / "fleet")
    (folder / "cpu_map/x86_small.xml").rename(folder / "cpu_map/small.inc")
    index = folder / "cpu_map/index.xml"
    index.write_text(index.read_text().replace("x86_small.xml", "small.inc"))
    fleet = load_fleet(folder / "fleet.yaml")

    assert_stands_for(pack(fleet), build_plan(fleet))


def test_the_text_changes_only_with_what_is_deployed(tmp_path):
    hosts = {"a": host(), "b": host("rome"), "c": host()}
    text = pack(fleet_from_data(fleet_data(hosts)))
    copies = [shutil.copy(path, tmp_path) for path in hosts["a"]["cpu"]]
    moved = {"c": host() | {"cpu": copies}, "b": hosts["b"], "a": hosts["a"]}
    (tmp_path / "hosts.yaml").write_text(yaml.dump(moved, sort_keys=False))

    assert pack(fleet_from_data(fleet_data("hosts.yaml", timeouts={"up": 1}), tmp_path)) == text
    assert pack(fleet_from_data(fleet_data(hosts | {"c": host("rome")}))) != text
    assert len(json.loads(text)["files"]) == 4
