import pytest

from bench.diverse import write_diverse
from bench.fleets import write_fleet
from novapool.fleet import load_fleet
from novapool.impact.compare import compare
from novapool.plan import build_plan
from novapool.plan.migration.kinds import host_kinds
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


@pytest.mark.parametrize("errors", [False, True])
def test_a_diverse_fleet_has_errors_only_if_asked_and_its_change_reaches_every_host(
    tmp_path, errors
):
    files = write_diverse(tmp_path, 120, errors=errors, cpus=14, pools=6)
    old, new = (build_plan(load_fleet(file)) for file in files)
    assert (len(old.hosts), len(old.groups), len(old.zones)) == (120, 14, 3)
    assert len(host_kinds(old)) == 120
    assert ("error" in {finding.severity for finding in check(old, TODAY)}) == errors
    assert len(compare(old, new).restarts["nova-compute"]) == 120
