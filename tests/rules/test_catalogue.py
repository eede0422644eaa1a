import json

import jsonschema
import pytest

from novapool.policy.judge import POLICIES, SETTINGS
from novapool.rules.catalogue import rules
from tests.fleets import ROOT, findings_of, host, plan_of

EVERY_RULE = set(rules())


def test_no_id_is_declared_twice():
    assert len({rule.id for rule in EVERY_RULE}) == len(EVERY_RULE)


def test_the_pack_has_exactly_the_rules_that_name_a_level_for_it():
    assert set(POLICIES) == {rule.id for rule in EVERY_RULE if rule.policy}


def test_every_rule_has_a_reason_and_a_remedy():
    assert [each.id for each in EVERY_RULE if not (each.reason and each.remedy)] == []


def test_check_accepts_a_waiver_of_exactly_the_waivable_rules():
    waivers = [
        {"rule": id, "hosts": ["a"], "reason": "a test", "expires": "2999-01-01"}
        for id in sorted({each.id for each in EVERY_RULE})
    ]
    faults = findings_of(plan_of({"a": host()}, waivers=waivers), "waiver")
    refused = {each.message.split()[3] for each in faults}
    assert refused == {each.id for each in EVERY_RULE if not each.waivable}


@pytest.mark.parametrize("stack", sorted(each.stem for each in ROOT.glob("policy/*.json")))
def test_an_environment_configures_policies_that_exist_for_its_own_fleet(stack):
    config = json.loads((ROOT / "policy" / f"{stack}.json").read_text())
    assert config["facts"]["file"] == f"stacks/{stack}/fleet.yaml"
    level = {"enum": ["mandatory", "advisory", "disabled"]}
    for id, given in config.items():
        assert id in POLICIES
        properties = {"enforcementLevel": level, **SETTINGS.get(id, {})}
        settings = {"type": "object", "properties": properties, "additionalProperties": False}
        jsonschema.validate(given, {"anyOf": [level, settings]})
