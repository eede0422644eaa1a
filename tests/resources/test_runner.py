"""How `up` restarts and moves nova-compute: behind a canary, within a budget, and resumably."""

import copy
import re
import time
from types import SimpleNamespace

import pytest

from novapool.cloud.connections import CloudError
from novapool.node.enrol import JOINING
from novapool.snapshot import RESTARTING
from tests.fleets import host

BAD = "localhost/never-ready:1"
DEFAULT = "f-nova-compute-default"
HOSTS = [f"h{number:02}" for number in range(8)]


@pytest.fixture
def stack(stack):
    stack.declare({name: host(rack="1", room="one") for name in HOSTS}).provide_hosts().up()
    stack.nova.busy.update(HOSTS)
    return stack


def change(stack, **defaults):
    with stack.edit() as fleet:
        fleet["defaults"] |= defaults or {"nova_conf": {"DEFAULT": {"debug": True}}}
    return stack


def waves(run):
    lines = (re.match(r"wave \d+: (.*) \(", line) for line in run.progress)
    return [line[1].split(", ") for line in lines if line]


def down(stack):
    pods = stack.cluster.pods_now().items()
    return sorted(node for (_, node), pod in pods if pod["status"].get("phase") != "Running")


def test_a_canary_goes_first_and_then_a_tenth_of_each_zone(stack):
    with stack.edit() as fleet:
        fleet["hosts"] |= {f"n{number:02}": host(room="two") for number in range(20)}
        fleet["zones"] = {"by": "label", "label": "room"}
    stack.nova.busy.clear()
    stack.provide_hosts().up()

    run = change(stack).up()

    sizes = [[sum(name[0] == zone for name in wave) for zone in "hn"] for wave in waves(run)]
    assert list(map(tuple, sizes)) == [(1, 0), *[(1, 2)] * 7, *[(0, 2)] * 3]
    assert any(re.search(r"1 of 28 hosts are done; about \d+ s left", s) for s in run.progress)
    assert (stack.cluster.outdated(), stack.nova.disabled) == (set(), {})


def test_a_pools_own_limit_takes_the_place_of_the_zones(stack):
    change(stack, rollout={"max_unavailable": "50%"})
    assert [len(wave) for wave in waves(change(stack).up())] == [1, 4, 3]


def test_a_bad_value_stops_at_the_canary_and_no_other_pod_can_get_it(stack):
    good = copy.deepcopy(stack.data)
    for _ in range(2):
        run = change(stack, nova_compute_image=BAD).up(succeeds=False)
        assert (run.reported("rollout"), stack.nova.disabled) == ({"h00"}, {"h00": RESTARTING})
    stack.cluster.delete_pod("h05", DEFAULT)
    assert down(stack) == ["h00"]

    stack.data = good
    with stack.edit():
        pass
    assert stack.preview().reported("unfinished") == {"h00"}
    assert waves(stack.up()) == [["h00"]]
    assert (down(stack), stack.nova.disabled) == ([], {})


def test_unready_pods_are_paced_too(stack):
    stack.cluster.objects["DaemonSet", DEFAULT]["spec"]["template"] = template = copy.deepcopy(
        stack.cluster.objects["DaemonSet", DEFAULT]["spec"]["template"]
    )
    template["spec"]["containers"][0]["image"] = "localhost/never-starts:1"
    for name in HOSTS:
        stack.cluster.delete_pod(name, DEFAULT)

    assert waves(stack.up()) == [[name] for name in HOSTS]


def test_a_move_to_a_bad_pool_takes_one_host_and_its_revert_is_let_through(stack):
    with stack.edit() as fleet:
        fleet["pools"] = {"new": {"match": {"rack": "1"}, "nova_compute_image": BAD}}
    stack.up(succeeds=False)
    assert (down(stack), stack.nova.members()["f-pool-default"]) == (["h00"], HOSTS)

    with stack.edit() as fleet:
        del fleet["pools"]
    stack.up()
    assert (down(stack), stack.nova.disabled) == ([], {})


def test_it_waits_for_a_migration_and_fails_by_name_if_that_does_not_end(stack):
    stack.nova.migrations = {"h01": 4, "h02": 10**6}
    ended = []
    stack.cluster.on_pod_end = lambda _, node: ended.append((node, node in stack.nova.migrations))

    run = change(stack).up(succeeds=False)

    assert ended == [(name, False) for name in HOSTS if name != "h02"]
    assert (run.reported("host-busy"), stack.nova.disabled) == ({"h02"}, {})


def test_a_dead_host_keeps_its_pod_and_its_aggregates_until_it_is_back(stack):
    stack.cluster.ready["h03"] = False
    with stack.edit() as fleet:
        fleet["pools"] = {"new": {"match": {"rack": "1"}}}
    assert stack.up().reported("host-skipped") == {"h03"}
    assert stack.nova.members()["f-pool-default"] == ["h03"]

    stack.cluster.ready["h03"] = True
    assert waves(stack.up()) == [["h03"]]
    assert stack.nova.members()["f-pool-new"] == HOSTS


def test_no_restart_begins_after_the_time_limit(stack, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + 20_000 * len(ended))
    ended = []
    stack.cluster.on_pod_end = lambda _, node: ended.append(node)
    monkeypatch.setattr("novapool.operations.rollout.time", clock)

    assert change(stack).up(succeeds=False).reported("out-of-time") == set(HOSTS[1:])
    assert stack.nova.disabled == {}


@pytest.mark.parametrize("left_out", ["ConfigMap", "DaemonSet"])
def test_a_half_applied_change_touches_no_host_and_is_not_green(stack, left_out):
    before, stack.left_out = stack.cluster.running(), {f"{left_out}/{DEFAULT}"}

    assert "[not-applied]" in change(stack).up(succeeds=False).said

    assert (stack.cluster.running(), stack.cluster.outdated()) == (before, set())
    assert "debug" not in stack.cluster.objects["ConfigMap", DEFAULT]["data"]["nova.conf"]


def test_a_new_host_is_disabled_from_when_it_registers_until_it_is_in_its_zone(stack):
    stack.nova.busy.clear()
    with stack.edit() as fleet:
        fleet["zones"] = {"by": "label", "label": "room"}
        fleet["hosts"] |= {"new": host(room="one"), "dead": host(room="one")}
        fleet["timeouts"]["registration"] = 60
    stack.cluster.ready |= {"new": True, "dead": False}
    stack.nova.before_call = lambda _: stack.nova.hosts.update(
        stack.cluster.running().keys() - {"dead"}
    )
    join, seen = stack.nova.set_aggregate, []

    def look_and_join(name, hosts, **keys):
        seen.extend(stack.nova.disabled.get(member) for member in hosts if keys.get("zone"))
        join(name, hosts, **keys)

    stack.nova.set_aggregate = look_and_join
    stack.up()

    assert (seen, stack.nova.disabled) == ([JOINING] * 9, {})
    # Its pod starts whenever the Node is back, and registers the host as disabled.
    assert stack.cluster.marks("dead")["annotations"]["novapool/registers"] == "disabled"


def test_labels_that_were_changed_by_hand_are_drift_and_are_repaired(stack):
    stack.cluster.marks("h01")["labels"].pop("pool.novapool/f")
    assert stack.preview().reported("unfinished") == {"h01"}
    stack.up()
    assert DEFAULT in stack.cluster.running()["h01"]


def test_labels_that_destroy_has_left_start_nothing(stack):
    stack.config["protect"] = "false"
    stack.nova.busy.clear()
    stack.up()
    stack.destroy()
    started = []
    stack.cluster.on_pod_end = lambda _, node: started.append(node)
    with stack.edit() as fleet:
        fleet["hosts"] = {"h00": host()}

    stack.up()

    assert (list(stack.cluster.running()), started) == (["h00"], [])


def test_a_flavors_trait_follows_its_pool(stack):
    with stack.edit() as fleet:
        fleet["pools"] = {"new": {"match": {"rack": "2"}}}
        fleet["flavors"] = {"f.tied": {"vcpus": 1, "ram_mb": 64, "pool": "default"}}
    stack.up()
    with stack.edit() as fleet:
        fleet["hosts"]["h00"]["labels"]["rack"] = "2"
    stack.up()
    assert stack.nova.holders["CUSTOM_NOVAPOOL_POOL_DEFAULT"] == set(HOSTS[1:])


def test_a_bad_value_is_withdrawn_although_the_up_that_applied_it_was_killed(stack):
    def die_at_the_canary(*_):
        stack.cluster.before_call = refuse

    def refuse(*_):
        raise CloudError("the process is dead")

    stack.cluster.on_pod_end = die_at_the_canary
    change(stack, nova_compute_image=BAD).up(succeeds=False)
    stack.cluster.before_call = stack.cluster.on_pod_end = lambda *_: None
    del stack.cluster.objects["Lease", "f-operations"]

    change(stack, nova_compute_image="localhost/never-ready:2").up(succeeds=False)

    stack.cluster.delete_pod("h05", DEFAULT)
    assert down(stack) == ["h00"]


def test_a_host_that_leaves_is_disabled_and_keeps_its_pods_if_a_server_still_arrives(stack):
    stack.nova.busy -= {"h06", "h07"}
    stack.cluster.on_pod_end = lambda *_: stack.nova.busy.add("h07")
    with change(stack).edit() as fleet:
        del fleet["hosts"]["h06"], fleet["hosts"]["h07"]

    run = stack.up(succeeds=False)

    assert (run.reported("host-busy"), sorted(stack.nova.disabled)) == ({"h07"}, ["h06", "h07"])
    assert list(stack.cluster.running()) == [*HOSTS[:6], "h07"]


def test_a_failed_canary_and_a_dead_host_can_be_removed(stack):
    stack.nova.busy.clear()
    stack.cluster.ready["h03"] = False
    change(stack, nova_compute_image=BAD).up(succeeds=False)
    with change(stack, nova_compute_image="localhost/good:1").edit() as fleet:
        del fleet["hosts"]["h00"], fleet["hosts"]["h03"]

    assert {name for wave in waves(stack.up()) for name in wave} == set(stack.data["hosts"])


def test_a_pool_stays_while_a_host_in_maintenance_runs_it(stack):
    stack.nova.busy.clear()
    with stack.edit() as fleet:
        fleet["pools"] = {"one": {"match": {"rack": "1"}}}
    stack.up()
    with stack.edit() as fleet:
        fleet["pools"] = {"two": {"match": {"rack": "1"}}}
        fleet["hosts"]["h01"]["maintenance"] = True
    stack.cluster.ready["h02"] = False

    assert stack.up(succeeds=False).reported("not-applied") == {"h01"}
    assert "f-nova-compute-one" in stack.cluster.running()["h01"]
    assert stack.nova.members()["f-pool-one"] == ["h01"]


@pytest.mark.parametrize("left_out", ["AggregateV2/f-pool-default", "Flavor/f.tied"])
def test_no_up_is_green_while_nova_lacks_metadata_or_a_flavor(stack, left_out):
    stack.left_out = {left_out}
    with stack.edit() as fleet:
        fleet["pools"] = {"default": {"isolated": True}}
        fleet["flavors"] = {"f.tied": {"vcpus": 1, "ram_mb": 64, "pool": "default"}}
    assert "[aggregate-mismatch]" in stack.up(succeeds=False).said
