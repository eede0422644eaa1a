import json

import pytest

from bench.diverse import write_diverse
from bench.fleets import write_fleet
from bench.maintain import counts, dry_run
from bench.measure import best_of
from bench.nights import write_night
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


@pytest.mark.parametrize("load", ["even", "uneven"])
def test_a_night_has_one_way_paths_and_groups_is_70_percent_full_and_meets_its_counts(
    tmp_path, load
):
    fleet = write_night(tmp_path / "night", 300, load)
    saved = json.loads(fleet.with_name("snapshot.json").read_text())
    used = sum(server["resources"]["MEMORY_MB"] for server in saved["servers"].values())
    room = sum(host["capacity"]["MEMORY_MB"] for host in saved["hosts"].values())
    assert used / room == pytest.approx(0.7, abs=0.02)
    assert sum("group" in server for server in saved["servers"].values()) > 1000
    findings = check(build_plan(load_fleet(fleet)), TODAY)
    assert "migration-one-way" in {finding.rule for finding in findings}

    best_of({"night": dry_run(fleet)}, 1, tmp_path / "bytecode")

    guests, moves, waves = counts(fleet.parent)
    assert guests <= moves <= 1.15 * guests
    assert waves <= 14
