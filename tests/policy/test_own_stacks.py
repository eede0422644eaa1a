"""The pack on what novapool itself renders."""

import json

import pytest
import yaml

from novapool.fleet import load_fleet
from novapool.plan import build_plan
from novapool.policy.judge import POLICIES
from novapool.readback.objects import AGGREGATE
from novapool.render import render_fleet
from tests.fleets import ROOT
from tests.policy import plain
from tests.policy.run import judge_all
from tests.render.fleets import EVERYTHING

STORED = sorted((ROOT / "tests" / "fleet" / "stored").glob("*/fleet.yaml"))


def resources_of(fleet_file):
    plan = build_plan(load_fleet(fleet_file))
    objects = [
        plain.resource(f"kubernetes:{m['apiVersion']}:{m['kind']}", m["metadata"]["name"], **m)
        for m in render_fleet(plan)
    ]
    aggregates = [
        plain.resource(AGGREGATE, name, name=name, zone=each.zone, hosts=list(each.members))
        for name, each in plan.aggregates.items()
    ]
    return objects + aggregates


def is_mandatory(rule, config):
    level = config.get(rule, {})
    level = level.get("enforcementLevel") if isinstance(level, dict) else level
    return level == "mandatory" if level else POLICIES[rule].rule.policy == "mandatory"


@pytest.mark.parametrize("stack", ["dev", "staging", "prod"])
def test_a_shipped_stack_has_no_mandatory_violation_and_needs_each_waiver(stack):
    config = json.loads((ROOT / "policy" / f"{stack}.json").read_text())
    file = ROOT / config["facts"]["file"]
    early, late, waived = judge_all(resources_of(file), ROOT, config)
    assert [str(each) for each in early + late if is_mandatory(each.rule, config)] == []
    assert {each.rule for each in waived} == {w.rule for w in load_fleet(file).spec.waivers}


@pytest.mark.parametrize("file", [None, *STORED], ids=lambda f: f.parent.name if f else "all")
def test_no_setting_of_a_fleet_file_makes_pods_that_the_pack_misreads(tmp_path, file):
    if file is None:
        file = tmp_path / "fleet.yaml"
        file.write_text(yaml.dump(EVERYTHING))
    early, late, _ = judge_all(resources_of(file), ROOT, {"facts": {"file": str(file)}})
    misread = {"facts", "unreadable", "configmap-credential", "nova-state", "pool-overlap"}
    misread.add("libvirt-update-strategy")
    assert [str(each) for each in early + late if each.rule in misread] == []
