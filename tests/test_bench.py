import pytest

from bench.fleets import write_fleet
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
