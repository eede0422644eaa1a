"""On mixed hardware, the paths and their causes must be those that judging each pair gives."""

import itertools
from collections import Counter, defaultdict

import pytest

from bench.diverse import write_diverse
from novapool.fleet import load_fleet
from novapool.plan import build_plan
from novapool.plan.migration import judge, migration
from novapool.plan.migration.matrix import group_matrix
from novapool.plan.migration.paths import fleet_paths
from novapool.rules.catalogue import check, errors
from novapool.rules.model import errors_in
from tests.fleets import TODAY


@pytest.fixture(scope="module", params=[False, True], ids=["no errors", "errors"])
def plan(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("diverse")
    file, _ = write_diverse(folder, 90, errors=request.param, cpus=42, pools=9, seed=1)
    return build_plan(load_fleet(file))


def test_paths_and_one_way_causes_are_those_of_the_pairs(plan):
    paths = fleet_paths(plan)
    places = list(itertools.product(range(len(paths.sources)), repeat=2))
    pairs = {(a, b): judge(paths.sources[a], paths.sources[b]) for a, b in places}
    assert {pair: paths.verdict(*pair) for pair in places} == {
        pair: found.verdict for pair, found in pairs.items()
    }

    first, every = defaultdict(set), defaultdict(set)
    for (a, b), found in pairs.items():
        for number, reason in enumerate(found.blockers if pairs[b, a].verdict == "clear" else ()):
            for ends in (every, first) if number == 0 else (every,):
                ends[reason.kind, reason.missing or reason.message].update(paths.hosts_at([a, b]))
    slopes = {
        (slope.kind, slope.reason.missing or slope.reason.message): set(
            paths.hosts_in(slope.refused, slope.refusing)
        )
        for slope in paths.one_way()
    }
    assert any(kind == "cpu" for kind, _ in first)
    assert all(hosts <= slopes[cause] for cause, hosts in first.items())
    assert all(hosts <= every[cause] for cause, hosts in slopes.items())


def test_asking_for_errors_alone_gives_those_of_the_whole_check(plan):
    assert errors(plan, TODAY) == errors_in(check(plan, TODAY))


def test_a_cell_keeps_its_most_widespread_reasons_and_counts_the_others(plan):
    pairs, wanted = {}, defaultdict(Counter)
    for one, other in itertools.permutations(plan.hosts.values(), 2):
        if one.zone == other.zone:
            found = pairs[one.name, other.name] = migration(plan, one.name, other.name)
            wanted[one.group, other.group].update(found.blockers or found.unknowns + found.notes)
    whole, cut = (group_matrix(plan, most).cells for most in (1000, 3))
    for groups, cell in whole.items():
        # One pair's verdict leaves out a failed start where missing flags say more.
        ours, theirs = (
            {reason: n for reason, n in counts.items() if reason.kind != "service"}
            for counts in (cell.reasons, wanted[groups])
        )
        assert ours == theirs
        assert cut[groups].ranked() == cell.ranked()[:3]
        assert cut[groups].more_reasons == max(0, len(cell.reasons) - 3)
        for reason in ours:
            found = pairs[cell.examples[reason]]
            assert reason in found.blockers + found.unknowns + found.notes
    assert any(cell.more_reasons for cell in cut.values())
