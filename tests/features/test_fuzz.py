import copy
import random

import yaml

from novapool.fleet import FleetError, fleet_from_data
from novapool.plan import build_plan
from novapool.plan.control_plane import control_plane_needs
from novapool.rules.change import impact_of
from tests.features.cases import EVERY_FEATURE
from tests.fleets import TODAY

ROUNDS = 40
ODD = [None, "", "0", "-1", "true", "a,b", "$x", "a\nb", "https://a/\0", "n@http://a/\0", [], {}]


def places(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list):
            yield from places(value)


def test_an_odd_value_is_refused_or_else_checked_rendered_and_compared():
    whole = yaml.safe_load(EVERY_FEATURE.read_text())
    whole["hosts"] = {name: {"labels": {"role": name}} for name in whole["pools"]}
    before, chance, outcomes = build_plan(fleet_from_data(whole)), random.Random(0), set()
    for _ in range(ROUNDS):
        data = copy.deepcopy(whole)
        node, key = chance.choice([*places(data["defaults"]), *places(data["pools"])])
        node[key] = chance.choice(ODD)
        try:
            after = build_plan(fleet_from_data(data))
        except FleetError:
            outcomes.add("refused")
            continue
        impact_of(before, after, TODAY)
        control_plane_needs(after)
        outcomes.add("taken")
    assert outcomes == {"refused", "taken"}
