"""A change touches only what it names. The tests edit one deployed fleet in turn."""

from contextlib import contextmanager

import pytest

from lab.waiting import wait_until
from tests.fleets import host
from tests.lab.stack import reported

pytestmark = pytest.mark.engine


@pytest.fixture(scope="module")
def stack(new_stack):
    hosts = {f"chg-{n}": host("icelake", rack=f"r{n}") for n in (1, 2, 3)}
    hosts |= {f"chg-{n}": host("milan", processor="amd") for n in (4, 5, 6)}
    pools = {"epyc": {"match": {"processor": "amd"}}}
    stack = new_stack("chg").declare(hosts, pools=pools, zones={"by": "cpu"}).init()
    stack.provide_hosts().up()
    yield stack
    stack.destroy()


@contextmanager
def restarts(stack, *nodes):
    """Asserts that exactly these nodes get another nova-compute pod, and nothing else changes."""
    live = stack.live
    pods, daemon_sets, revisions = live.pods(), live.daemon_sets(), live.libvirt_revisions()
    yield
    after = live.pods()
    changed = {node for node in pods.keys() | after.keys() if pods.get(node) != after.get(node)}
    assert changed == set(nodes)
    assert all(
        after[node]["libvirt"] == pods[node]["libvirt"] for node in pods.keys() & after.keys()
    )
    assert daemon_sets.items() <= live.daemon_sets().items()
    assert live.libvirt_revisions() == revisions != {}


def nova_conf(stack, pool):
    return stack.live.named("configmaps")[f"chg-nova-compute-{pool}"]["data"]["nova.conf"]


def test_editing_a_pool_and_editing_it_back_restart_only_its_pods(stack):
    before = nova_conf(stack, "epyc")
    with restarts(stack, "chg-4", "chg-5", "chg-6"):
        with stack.edit() as fleet:
            fleet["pools"]["epyc"]["vcpu_type"] = "EPYC-Rome"
        stack.up()
    assert "cpu_models = EPYC-Rome" in nova_conf(stack, "epyc")

    with restarts(stack, "chg-4", "chg-5", "chg-6"):
        with stack.edit() as fleet:
            del fleet["pools"]["epyc"]["vcpu_type"]
        stack.up()
    assert nova_conf(stack, "epyc") == before


def test_adding_a_pool_restarts_only_the_host_that_it_takes(stack):
    with restarts(stack, "chg-3"):
        with stack.edit() as fleet:
            fleet["pools"]["raw"] = {"match": {"rack": "r3"}, "images": {"backend": "raw"}}
        stack.up()
    assert stack.live.running()["chg-3"] == ["libvirt", "nova-compute-raw"]
    aggregates = stack.live.aggregates()
    assert (aggregates["pool-raw"], aggregates["pool-default"]) == (["chg-3"], ["chg-1", "chg-2"])


def test_moving_a_host_between_pools_restarts_only_its_nova_compute(stack):
    with restarts(stack, "chg-2"):
        with stack.edit() as fleet:
            fleet["hosts"]["chg-2"]["labels"]["processor"] = "amd"
        stack.up()
    assert stack.live.running()["chg-2"] == ["libvirt", "nova-compute-epyc"]
    aggregates = stack.live.aggregates()
    assert [name for name in aggregates if "chg-2" in aggregates[name] and "pool-" in name] == [
        "pool-epyc"
    ]


def test_a_host_is_added_and_removed_alone(stack):
    live = stack.live
    with restarts(stack, "chg-7"):
        with stack.edit() as fleet:
            fleet["hosts"]["chg-7"] = host("icelake") | {"service": "chg-7.example.net"}
        stack.provide_hosts(["chg-7"]).up()
    assert live.running()["chg-7"] == ["libvirt", "nova-compute-default"]
    assert [
        name for name, hosts in sorted(live.aggregates().items()) if "chg-7.example.net" in hosts
    ] == [
        "cpu-intel-6-106-6",
        "pool-default",
        "zone-intel-6-106-6",
    ]

    with restarts(stack, "chg-7"):
        with stack.edit() as fleet:
            del fleet["hosts"]["chg-7"]
        output = stack.up()
        wait_until(lambda: "chg-7" not in live.pods(), "the pods to go", 30)
    assert live.marks("chg-7") == {}
    assert not any("chg-7.example.net" in hosts for hosts in live.aggregates().values())
    (service,) = live.cloud.compute.services(host="chg-7.example.net")
    assert f"compute service delete {service.id}" in output


def test_a_dead_node_neither_stalls_nor_fails_a_rollout(stack):
    others = set(stack.live.aggregates()["pool-epyc"]) - {"chg-4"}
    stack.lab.set_node_ready("chg-4", False)
    try:
        with restarts(stack, *others):
            with stack.edit() as fleet:
                fleet["pools"]["epyc"]["live_migration_interface"] = "eth2"
            output = stack.up()
        assert reported(output, "node-not-ready") == {"chg-4"}
    finally:
        stack.lab.set_node_ready("chg-4", True)
    stack.up()
    strategy = stack.live.named("daemonsets")["chg-nova-compute-epyc"]["spec"]["updateStrategy"]
    assert strategy["rollingUpdate"]["maxUnavailable"] == 1


def test_pods_that_never_become_ready_fail_up_until_the_edit_is_reverted(stack):
    before = stack.live.pods()
    with stack.edit() as fleet:
        fleet["pools"]["epyc"]["nova_compute_image"] = "localhost/never-ready:1"
        fleet["timeouts"]["rollout"] = 4
    output = stack.up(succeeds=False)
    broken = [node for node, pods in stack.live.pods().items() if pods != before[node]]
    assert len(broken) == 1
    assert "ImagePullBackOff" in output
    assert reported(output, "rollout") >= set(broken)
    assert reported(stack.up(succeeds=False), "rollout") >= set(broken)

    with restarts(stack, *broken):
        with stack.edit() as fleet:
            del fleet["pools"]["epyc"]["nova_compute_image"]
            fleet["timeouts"]["rollout"] = 60
        stack.up()
