"""Rules that a user writes, in `check`, `impact` and the policy pack."""

import json

import pytest
import yaml

from novapool.policy.judge import Judge
from novapool.rules import Severity
from tests.cli.run import novapool
from tests.fleets import ROOT, TODAY, fleet_data, host

THREE_HOSTS = (ROOT / "tests/fleet/stored/v1-own-rules/rules.py").read_text()


def write(folder, source=THREE_HOSTS, hosts="ab", name="fleet.yaml", **keys):
    (folder / "rules.py").write_text(source)
    data = fleet_data(dict.fromkeys(hosts, host()), **({"rules": "rules.py"} | keys))
    (folder / name).write_text(yaml.safe_dump(data))
    return folder / name


def found(done, rule):
    return [f for f in json.loads(done.stdout)["findings"] if f["rule"] == rule]


def in_the_pack(fleet, severity):
    judge = Judge(fleet.parent, TODAY)
    judge.configure({"file": fleet.name})
    return [(finding.rule, finding.hosts) for finding in judge.own(severity)]


def test_it_runs_in_check_in_impact_and_in_the_pack(tmp_path):
    enough, few = write(tmp_path, hosts="abc", name="enough.yaml"), write(tmp_path)

    assert novapool("check", enough).exit_code == 0
    assert in_the_pack(enough, Severity.ERROR) == []
    for command in (("check", few), ("impact", enough, few)):
        done = novapool(*command, "--json")
        (finding,) = found(done, "three-hosts")
        assert (done.exit_code, finding["hosts"]) == (1, ["a", "b"])
        assert finding["remedy"] == "Add hosts, or merge the pool into another."
    assert in_the_pack(few, Severity.ERROR) == [("three-hosts", ("a", "b"))]
    assert in_the_pack(few, Severity.WARNING) == []


def test_it_stays_with_the_fleet_that_names_it(tmp_path):
    assert novapool("check", write(tmp_path)).exit_code == 1
    assert novapool("check", write(tmp_path, rules=[])).exit_code == 0


def test_one_waiver_serves_check_and_the_pack(tmp_path):
    waiver = {"rule": "three-hosts", "hosts": ["a", "b"], "reason": "new", "expires": "2999-01-01"}
    fleet = write(tmp_path, waivers=[waiver])

    done = novapool("check", fleet, "--json")

    assert (done.exit_code, found(done, "waiver")) == (0, [])
    assert in_the_pack(fleet, Severity.ERROR) == []


@pytest.mark.parametrize(
    ("old", "new", "words", "line"),
    [
        ("host.zone", "host.rack", "three-hosts raised AttributeError", 11),
        ('"three-hosts"', '"cpu-startup"', "another rule is called cpu-startup too", None),
        ("@rule", "rule", "defines no function with `@rule`", None),
        ("yield Found(", "yield dict(message=", "three-hosts raised AttributeError", None),
    ],
)
def test_a_rule_that_cannot_run_is_an_error(tmp_path, old, new, words, line):
    fleet = write(tmp_path, THREE_HOSTS.replace(old, new))

    done = novapool("check", fleet, "--json")

    (fault,) = found(done, "own-rules")
    assert (done.exit_code, words in fault["message"]) == (1, True)
    assert line is None or (fault["file"], fault["line"]) == (str(tmp_path / "rules.py"), line)
    assert in_the_pack(fleet, Severity.ERROR) == [("own-rules", ())]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("(plan):", "(plan)", "rules.py:7: not valid Python"),
        ('"error"', '"fatal"', "rules.py:6: raised ValueError: a rule's level is error, warning"),
    ],
)
def test_a_file_that_cannot_be_run_is_bad_input(tmp_path, old, new, words):
    done = novapool("check", write(tmp_path, THREE_HOSTS.replace(old, new)))
    assert (done.exit_code, words in done.stderr) == (2, True)
