import random
from collections import Counter

import pytest

from novapool.schedule.waves import Task, Waves, budgets

LIBVIRT = frozenset({"libvirt 2"})


def task(name, guests=0, revisions=LIBVIRT, **state):
    """Its zone is its name's first letter."""
    return Task(name, name[0], revisions, guests, **state)


def rolled(tasks, limit="2", canary=None, admit=lambda task: True):
    order, left, waves = Waves(canary), list(tasks), []
    budget = budgets(limit, (each.zone for each in tasks))
    while wave := order.next(left, budget, admit):
        for each in wave:
            order.record(each)
            left.remove(each)
        waves.append(" ".join(each.host for each in wave))
    return waves


def test_a_canary_goes_alone_and_then_each_zone_uses_its_budget():
    tasks = [task(name) for name in ("a1", "a2", "a3", "a4", "b1", "b2", "b3")]

    assert rolled(tasks) == ["a1", "a2 a3 b1 b2", "a4 b3"]
    assert rolled(tasks, "1", canary="b2") == ["b2", "a1 b1", "a2 b3", "a3", "a4"]


def test_an_empty_canary_proves_nothing_for_guests():
    tasks = [task("a1", 9), task("a2", 3), task("a3"), task("b1", 5), task("b2")]
    assert rolled(tasks) == ["a3", "b2 a2", "b1 a1"]


def test_guests_that_outlive_a_nova_compute_prove_nothing_for_libvirt():
    compute = frozenset({"default 5"})
    tasks = [task("a1"), task("a2", 1, compute), task("b1", 5), task("c1", 5), task("d1", 5)]
    assert rolled(tasks) == ["a1", "a2", "b1", "c1 d1"]


def test_each_daemon_set_has_its_canary():
    tasks = [task("a1"), task("a2"), *(task(n, 0, LIBVIRT | {"gpu 7"}) for n in ("b1", "b2"))]
    assert rolled(tasks) == ["a1", "b1", "a2 b2"]


def test_what_an_earlier_run_left_comes_first_and_is_no_canary():
    tasks = [task("a1"), task("a2", broken=True), task("b1", 0, frozenset(), unfinished=True)]
    assert rolled([*tasks, task("b2")]) == ["b1", "a2", "a1 b2"]


def test_hosts_that_are_unwell_already_keep_to_the_canary_and_the_budget():
    tasks = [task("a1"), *(task(f"a{n}", unfinished=True) for n in (2, 3, 4, 5))]
    assert rolled(tasks) == ["a2", "a3 a4", "a5", "a1"]


def test_a_named_canary_that_is_busy_holds_all_others_back():
    tasks = [task("a1"), task("a2")]

    def admit(task):
        return task.host != "a1"

    assert rolled(tasks, admit=admit) == ["a2"]
    assert rolled(tasks, canary="a1", admit=admit) == []


def test_a_percentage_rounds_down_but_never_to_nothing():
    assert budgets("10%", "a" * 29 + "b") == {"a": 2, "b": 1}
    for bad in ("0", "0%", "101%", "-1", "two", ""):
        with pytest.raises(ValueError, match="neither a count"):
            budgets(bad, "a")


def test_any_fleet_is_rolled_once_and_within_its_budget():
    chance = random.Random(6)
    for _ in range(100):
        names = [f"{chance.choice('abc')}{n}" for n in range(chance.randint(1, 30))]
        limit = chance.randint(1, 4)

        waves = [
            w.split() for w in rolled([task(n, chance.randint(0, 2)) for n in names], str(limit))
        ]

        assert sorted(name for wave in waves for name in wave) == sorted(names)
        assert len(waves[0]) == 1
        assert max(max(Counter(name[0] for name in wave).values()) for wave in waves) <= limit


def test_a_pools_own_cap_takes_the_place_of_its_zones_budget():
    capped = [task(name, pool="gpu", cap=1) for name in ("a2", "a3", "b1")]
    assert rolled([task("a1"), *capped, task("a4"), task("a5")]) == ["a1", "a2 a4 a5", "a3", "b1"]

    wide = [task(f"a{number}", pool="big", cap=3) for number in range(1, 6)]
    assert rolled(wide, "1") == ["a1", "a2 a3 a4", "a5"]


def test_a_pool_and_a_zone_of_one_name_have_a_budget_each():
    tasks = [task("a1"), task("a2"), task("b1", pool="a", cap=1)]
    assert rolled(tasks, "1") == ["a1", "a2 b1"]


def test_the_waves_left_are_the_canaries_and_those_of_the_slowest_zone_or_pool():
    tasks = [task(name) for name in ("a1", "a2", "a3", "a4", "a5", "b1")]
    order, budget = Waves(), {"a": 2, "b": 2}
    assert order.left(tasks, budget) == 4
    assert order.left(tasks[:1], budget) == 1

    order.record(tasks.pop(0))
    assert order.left(tasks, budget) == 2
    assert order.left([*tasks, task("b2", 0, frozenset({"gpu 7"}))], budget) == 3
    assert order.left([task(f"b{n}", pool="gpu", cap=1) for n in range(5)] + tasks, budget) == 5
    assert order.left([], budget) == 0


def test_the_scheduler_is_given_the_same_canaries():
    tasks = [task("a1"), task("a2", 3), task("b1", 5), task("b2", 0, LIBVIRT | {"gpu 7"})]
    admits = Waves("a1").admitting(tasks, most=3)

    assert [admits(each.host, [], set()) for each in tasks] == [True, False, False, False]
    assert not admits("a2", ["a1"], set())
    assert [admits(name, ["a2"], {"a1"}) for name in ("b1", "b2")] == [False, False]
    assert [admits(name, [], {"a1"}) for name in ("b1", "b2")] == [True, True]
    assert not admits("b1", [], {"a1", "a2", "b2"})
