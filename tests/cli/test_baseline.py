import json

import pytest
import yaml

from tests.cli.run import novapool
from tests.cpu.examples import ARM, FOLDER


def files(*names):
    return [path for name in names for path in sorted(FOLDER.glob(f"{name}.*"))]


def write_fleet(folder, **defaults):
    hosts = {
        name: {"labels": {"kind": kind}, "cpu": list(map(str, files(name)))}
        for name, kind in (("broadwell", "old"), ("skylake", "new"), ("icelake", "new"))
    }
    fleet = {
        "version": 1,
        "openstack_release": "2025.1",
        "defaults": {"live_migration_interface": "eth1", **defaults},
        "pools": {"new": {"match": {"kind": "new"}}, "empty": {"match": {"kind": "none"}}},
        "hosts": hosts | {"unread": {"labels": {"kind": "new"}}},
    }
    path = folder / "fleet.yaml"
    path.write_text(yaml.safe_dump(fleet))
    return path


def test_json():
    result = novapool("baseline", *files("broadwell", "icelake"), "--json")
    advice = json.loads(result.stdout)
    assert result.exit_code == 0
    assert advice["hosts"] == ["broadwell", "icelake"]
    assert advice["recommended"]["model"] == "Broadwell-noTSX-IBRS"
    assert advice["recommended"]["model"] in advice["usable"]
    assert "+md-clear" in advice["recommended"]["extra_flags"]
    assert advice["held_down_by"][0]["hosts"] == ["broadwell"]


def test_the_yaml_can_be_pasted(tmp_path):
    advice = json.loads(novapool("baseline", "--fleet", write_fleet(tmp_path), "--json").stdout)
    fleet = write_fleet(tmp_path, **yaml.safe_load(advice["yaml"]))
    assert novapool("check", fleet).exit_code == 0


def test_one_pool_of_a_fleet(tmp_path):
    result = novapool("baseline", "--fleet", write_fleet(tmp_path), "--pool", "new", "--json")
    advice = json.loads(result.stdout)
    assert (advice["hosts"], advice["no_facts"]) == (["icelake", "skylake"], ["unread"])
    assert advice["level"] == 4


def test_a_fleet_file_in_place_of_a_description_is_pointed_out(tmp_path):
    result = novapool("baseline", write_fleet(tmp_path))
    assert (result.exit_code, "give it as `--fleet" in result.stderr) == (2, True)


def test_every_flag_is_named_on_request():
    both = files("broadwell", "icelake")
    assert "avx512vnni" not in novapool("baseline", *both).stdout.partition("Hosts that")[0]
    assert (
        "avx512vnni" in novapool("baseline", *both, "--all-flags").stdout.partition("Hosts that")[0]
    )


def test_for_a_person():
    said = novapool("baseline", *files("broadwell", "skylake", "rome")).stdout
    for part in ("several vendors", "vcpu_type: EPYC-Rome", "Without 1 host", "x86-64-v3"):
        assert part in said


def test_no_recommendation_exits_1(tmp_path):
    (tmp_path / "arm.xml").write_text(ARM)
    result = novapool("baseline", tmp_path / "arm.xml", "--json")
    assert (result.exit_code, json.loads(result.stdout)["recommended"]) == (1, None)


def test_every_unreadable_file_is_named():
    result = novapool("baseline", "one.xml", "two.xml")
    assert result.exit_code == 2
    assert result.stderr.count("cannot be read") == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--pool", "nope"], "there is no pool"),
        (["--pool", "empty"], "has CPU facts"),
        (["extra.xml"], "or else --fleet"),
    ],
)
def test_bad_use_exits_2(options, cause, tmp_path):
    result = novapool("baseline", "--fleet", write_fleet(tmp_path), *options)
    assert result.exit_code == 2
    assert cause in result.stderr
