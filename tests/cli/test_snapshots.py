"""The commands that plan from a saved snapshot, without credentials."""

import json
import subprocess
import sys

import pytest
import yaml

from novapool.schedule import scheduler
from novapool.schedule.model import Request
from novapool.snapshot.occupancy import load_occupancy
from tests.cli.run import novapool
from tests.cloud.site import Cloud
from tests.fleets import ROOT
from tests.schedule.clouds import Small
from tests.test_pinned import assert_pinned, key_paths


@pytest.fixture
def cloud():
    cloud = Small().host("a", "b", rack="r1").host("c", rack="r2").host("d", zone="y", rack="r3")
    return cloud.server("a", 4, project="shop").server("b", 4)


@pytest.fixture
def run(cloud, tmp_path):
    def run(command, *arguments, code=0, text=None):
        fleet, snapshot = tmp_path / "fleet.yaml", tmp_path / "snapshot.json"
        fleet.write_text(yaml.dump(cloud.fleet))
        snapshot.write_bytes(text or json.dumps(cloud.snapshot).encode())
        done = novapool(command, fleet, "--snapshot", snapshot, *arguments)
        assert done.exit_code == code, done.output
        return json.loads(done.stdout) if "--json" in arguments else done.output

    return run


def hosts(run, *selector):
    waves = run("maintain", *selector, "--dry-run", "--json")["waves"]
    return "".join(sorted(host for wave in waves for host in wave["hosts"]))


def test_a_selectors_kinds_narrow_and_its_values_widen(run):
    assert hosts(run, "--all") == "abcd"
    assert hosts(run, "--match", "rack=r1", "--match", "rack=r3") == "abd"
    assert hosts(run, "--zone", "z", "--pool", "default", "--match", "rack=r2") == "c"
    assert hosts(run, "--group", "intel-6-106-6", "--host", "a", "--host", "D") == "ad"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "select hosts with --all"),
        (["--match", "rack"], "LABEL=VALUE"),
        (["--match", "rack=r9"], "no host has the label rack with the value 'r9'"),
        (["--pool", "defualt"], "did you mean 'default'"),
        (["--zone", "y", "--match", "rack=r1"], "no host matches rack=r1 and zone y"),
        (["--host", "e"], "has no host 'e'"),
        (["--all", "--per-zone", "0"], "--per-zone"),
        (["--all", "--until", "5"], "--until takes 05:30"),
        (["--all", "--until", "2020-01-01T05:00"], "has passed"),
        (["--all", "--run", "sh -c 'ssh {host} reboot'"], "a word of its own"),
        (["--all", "--run", "ssh {host} patch && reboot"], "no shell"),
        (["--all", "--accept", "cpus"], "did you mean 'cpu'"),
    ],
)
def test_bad_arguments_name_their_cause(run, arguments, words):
    assert words in run("maintain", *arguments, "--dry-run", code=2)


@pytest.mark.parametrize(
    "arguments",
    [
        ("maintain", "--all", "--dry-run"),
        ("drain", "--host", "a", "--dry-run"),
        ("evacuate", "--host", "a", "--dry-run"),
        ("capacity", "--lose", "rack"),
    ],
    ids=lambda arguments: arguments[0],
)
def test_the_json_keeps_its_keys(run, cloud, arguments):
    cloud.server("d", 1)
    found = run(*arguments, "--json", code=int(arguments[0] != "drain"))
    assert_pinned(arguments[0], sorted(key_paths(found) - {""}), "Users' scripts read these keys.")


def test_a_snapshot_changes_nothing(run):
    assert "only a dry run" in run("maintain", "--all", code=2)


def test_the_dry_run_gives_sizes_a_time_and_the_stuck_guests_projects(run, cloud):
    cloud.servers["a.1"]["resources"]["DISK_GB"] = 96
    cloud.hosts["c"]["capacity"]["DISK_GB"] = 100
    found = run(
        "maintain", "--host", "a", "--dry-run", "--gigabits", "1", "--until", "5:30", "--json"
    )
    assert (found["gib"], found["seconds"], found["waves_in_window"]) == (100, 859 + 15 + 600, 1)

    cloud.hosts["c"]["capacity"]["DISK_GB"] = 90
    (stuck,) = run("maintain", "--all", "--dry-run", "--json", code=1)["stuck"]
    assert (stuck["server"], stuck["project"]) == ("a.1", "shop")
    assert "too little free DISK_GB" in stuck["reason"]
    assert "Nothing would start" in run("maintain", "--all", "--dry-run", code=1)
    assert hosts(run, "--all", "--skip-stuck") == "bcd"
    assert hosts(run, "--all", "--leave", "a.1") == "abcd"


def test_a_drain_takes_a_set_together(run, cloud):
    found = run("drain", "--match", "rack=r1", "--dry-run", "--json")
    assert [move["destination"] for move in found["moves"]] == ["c", "c"]

    cloud.server("c", 3)
    assert "a: It is being emptied too" in run("drain", "--match", "rack=r1", "--dry-run", code=1)
    del cloud.hosts["d"]
    assert "not in the snapshot: d" in run("drain", "--zone", "y", "--dry-run", code=2)


def test_an_evacuation_says_which_guests_would_lose_a_disk(run):
    assert "[disk-lost]" in run("evacuate", "--host", "a", "--dry-run", code=1)
    assert run("evacuate", "--host", "a", "--rebuild", "a.1", "--dry-run", "--json")["rebuilt"] == [
        "a.1"
    ]


def test_capacity_names_the_guests_that_a_loss_strands(run, cloud):
    assert "22 of 30" in run("capacity")
    cloud.server("c", 3)
    losses = run("capacity", "--lose", "rack", "--json", code=1)["losses"]
    assert [(loss["name"], loss["hosts"], len(loss["stranded"])) for loss in losses] == [
        ("r1", ["a", "b"], 1),
        ("r2", ["c"], 0),
        ("r3", ["d"], 0),
    ]
    assert "4 of 4 losses leave every guest a place" in run("capacity", "--lose", "host")
    assert "did you mean 'rack'" in run("capacity", "--lose", "racks", code=2)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_snapshot_that_a_windows_shell_saved_is_read(run, cloud, encoding):
    text = json.dumps(cloud.snapshot, indent=1).replace("\n", "\r\n").encode(encoding)
    assert run("capacity", text=text) == run("capacity")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"version": 1', '"version": 2', "needs a later novapool"),
        ('"version": 1', '"version": 1, "fleet": "other"', "of the fleet other"),
        ('"host": "a"', '"host": "x"', "names x, which `hosts` lacks"),
        ('"status"', '"group": "g", "status"', "`server_groups` lacks"),
        ('"up"', '"Up"', "hosts.a.up: is required"),
        ('"VCPU": 4', '"VCPU": -4', "resources.VCPU"),
        ('"server_groups": {}}', "", "cut short"),
    ],
)
def test_a_faulty_snapshot_is_refused_with_the_cause(run, cloud, old, new, words):
    text = json.dumps(cloud.snapshot).replace(old, new, 1).encode()
    assert words in run("capacity", code=2, text=text)


def test_what_was_read_from_libvirt_is_saved_and_an_earlier_snapshot_still_opens(tmp_path):
    live = Cloud().occupancy(["a", "b"], always_room=True)
    (tmp_path / "now.json").write_text(live.to_json())
    assert load_occupancy(tmp_path / "now.json", "novapool") == live

    stored = load_occupancy(ROOT / "tests/snapshot/stored/v1.json", "novapool")
    assert stored.domains["1"].cpu.models == ("Nehalem",)
    assert scheduler.together(Cloud.plan, stored, Request(["a"])).moves == [("1", "a", "b")]


def test_they_import_no_client():
    code = "import sys, novapool.cli.moves; print({'kubernetes', 'openstack'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
