import pytest

from bench import deploy
from bench.__main__ import COMMANDS, LARGE, STANDARD, targets
from bench.fleets import write_fleet
from bench.measure import Cost
from novapool.fleet import load_fleet
from novapool.plan import build_plan
from novapool.rules import check
from tests.fleets import TODAY


@pytest.mark.parametrize("shape", ["racks", "crossed", "own-files"])
def test_a_generated_fleet_has_its_stated_size_and_few_findings(tmp_path, shape):
    plan = build_plan(load_fleet(write_fleet(tmp_path, 300, shape)))
    assert (len(plan.hosts), len(plan.groups), len(plan.zones)) == (300, 25, 3)
    assert sum(1 for pool in plan.pools.values() if pool.hosts) == 50
    findings = check(plan, TODAY)
    assert "error" not in {finding.severity for finding in findings}
    assert len(findings) < 40


def test_only_the_exceeded_target_is_missed():
    costs = {(STANDARD, "floor"): Cost(1, 1, 50)}
    for name in COMMANDS:
        costs |= {(STANDARD, name): Cost(2, 2, 100), (LARGE, name): Cost(20, 20, 900)}
    costs[LARGE, "render"] = Cost(23, 23, 900)
    missed = [what for what, value, most in targets(costs) if value > most]
    assert missed == ["render, 50,000 over 5,000 hosts"]


@pytest.mark.parametrize(
    ("change", "missed"),
    [
        ({}, []),
        ({"seconds": {("up", "novapool"): 126}}, ["up at 1,000 hosts, times the floor"]),
        ({"seconds": {("preview", "novapool"): 101}}, ["preview, 1,000 over 100 hosts"]),
        ({"strays": 1}, ["other hosts' resources that one more touches at 1,000 hosts"]),
        (
            {"summaries": {("up", "2 created")}},
            ["runs with other steps than the first at 1,000 hosts"],
        ),
    ],
)
def test_only_the_exceeded_deployment_target_is_missed(change, missed):
    def result(took, seconds=(), summaries=(), strays=0):
        times = {(c, p): took for c in ("preview", "up") for p in ("novapool", "floor")}
        alike = {("preview", "1 to create"), ("up", "1 created")}
        return deploy.Result(times | dict(seconds), alike.union(summaries), strays)

    targets = deploy.targets({100: result(10), 1000: result(100, **change)})
    assert [what for what, value, most in targets if value > most] == missed
