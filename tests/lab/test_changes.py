"""What Kubernetes restarts is what `impact` predicts. The tests edit one fleet in turn."""

import json
import shutil
from contextlib import contextmanager

import pytest

from lab.waiting import wait_until
from tests.cli.run import novapool
from tests.fleets import host
from tests.lab.stack import reported
from tests.plan.hardware import arm

pytestmark = pytest.mark.engine


@pytest.fixture(scope="module")
def stack(new_stack):
    hosts = {f"chg-{n}": host("icelake", rack=f"r{n}") for n in (1, 2, 3)}
    hosts |= {f"chg-{n}": host("milan", processor="amd") for n in (4, 5, 6)}
    pools = {"epyc": {"match": {"processor": "amd"}}}
    stack = new_stack("chg").declare(hosts, pools=pools, zones={"by": "cpu"}).init()
    stack.provide_hosts().up()
    return stack


def observe(live):
    """For each (component, node): the pod's name, and whether it has its DaemonSet's template."""
    objects = live.objects("pods,controllerrevisions")
    revisions = sorted((o for o in objects if o["kind"] != "Pod"), key=lambda o: o["revision"])
    current = {
        o["metadata"]["ownerReferences"][0]["uid"]: o["metadata"]["labels"][
            "controller-revision-hash"
        ]
        for o in revisions
    }
    found = {}
    for pod in (o for o in objects if o["kind"] == "Pod"):
        about = pod["metadata"]
        is_current = about["labels"]["controller-revision-hash"] == current.get(
            about["ownerReferences"][0]["uid"]
        )
        key = about["labels"]["novapool/component"], pod["spec"].get("nodeName")
        found[key] = about["name"], is_current
    return found


@contextmanager
def predicted(stack, computes, libvirts=""):
    """Asserts that `impact` names the hosts of these numbers for what is edited meanwhile, and
    that exactly their pods are replaced or outdated. No DaemonSet may be replaced."""
    live, earlier = stack.live, stack.fleet_file.with_name("earlier.yaml")
    shutil.copy(stack.fleet_file, earlier)
    before, daemon_sets, revisions = observe(live), live.daemon_sets(), live.libvirt_revisions()
    yield
    after, real = observe(live), {"nova-compute": [], "libvirt": []}
    for component, node in sorted(before.keys() & after.keys()):
        if after[component, node] != before[component, node]:
            real[component].append(node)
    assert real == {
        "nova-compute": [f"chg-{number}" for number in computes],
        "libvirt": [f"chg-{number}" for number in libvirts],
    }
    impact = novapool("impact", earlier, stack.fleet_file, "--json")
    assert json.loads(impact.stdout)["restarts"] == real
    assert all(daemon_sets.get(name, uid) == uid for name, uid in live.daemon_sets().items())
    assert (live.libvirt_revisions() != revisions) is bool(libvirts)


def nova_conf(stack):
    return stack.live.named("configmaps")["chg-nova-compute-epyc"]["data"]["nova.conf"]


def aggregates_of(stack, service):
    return {name for name, hosts in stack.live.aggregates().items() if service in hosts}


def test_pools_and_hosts_come_change_and_go_and_restart_nothing_else(stack):
    live, original = stack.live, nova_conf(stack)
    icelake = {"cpu-intel-6-106-6", "zone-intel-6-106-6"}
    with predicted(stack, "3456"):
        with stack.edit() as fleet:
            fleet["pools"]["epyc"]["vcpu_type"] = "EPYC-Rome"
            fleet["pools"]["raw"] = {"match": {"rack": "r3"}, "images": {"backend": "raw"}}
            fleet["hosts"]["chg-7"] = host("icelake") | {"service": "chg-7.example.net"}
        stack.provide_hosts(["chg-7"]).up()
    assert "cpu_models = EPYC-Rome" in nova_conf(stack)
    assert live.running()["chg-3"] == ["libvirt", "nova-compute-raw"]
    assert live.running()["chg-7"] == ["libvirt", "nova-compute-default"]
    assert aggregates_of(stack, "chg-3") == {"pool-raw", *icelake}
    assert aggregates_of(stack, "chg-7.example.net") == {"pool-default", *icelake}

    with predicted(stack, "23456"):
        with stack.edit() as fleet:
            del fleet["pools"]["epyc"]["vcpu_type"], fleet["pools"]["raw"], fleet["hosts"]["chg-7"]
            fleet["hosts"]["chg-2"]["labels"]["processor"] = "amd"
        output = stack.up()
        wait_until(lambda: "chg-7" not in live.pods(), "the pods to go", 30)
    assert nova_conf(stack) == original
    assert live.running()["chg-2"] == ["libvirt", "nova-compute-epyc"]
    assert live.running()["chg-3"] == ["libvirt", "nova-compute-default"]
    assert aggregates_of(stack, "chg-2") == {"pool-epyc", *icelake}
    assert "chg-nova-compute-raw" not in live.daemon_sets()
    assert (live.marks("chg-7"), aggregates_of(stack, "chg-7.example.net")) == ({}, set())
    (service,) = live.cloud.compute.services(host="chg-7.example.net")
    assert f"compute service delete {service.id}" in output


def changed_since(before, live):
    return {node for node, pods in live.pods().items() if pods != before[node]}


def test_a_dead_node_neither_stalls_nor_fails_a_rollout_and_the_next_up_takes_it(stack):
    live, dead = stack.live, ("nova-compute", "chg-4")
    with predicted(stack, "2456"):
        stack.lab.set_node_ready("chg-4", False)
        before = live.pods()
        with stack.edit() as fleet:
            fleet["pools"]["epyc"]["live_migration_interface"] = "eth2"
        assert reported(stack.up(), "node-not-ready") == {"chg-4"}
        assert changed_since(before, live) == {"chg-2", "chg-5", "chg-6"}

        stack.lab.set_node_ready("chg-4", True)
        stack.up()
        assert observe(live)[dead][1]


def test_under_on_delete_pods_become_outdated_and_stay(stack):
    before = stack.live.pods()
    with predicted(stack, "13", libvirts="123456"):
        with stack.edit() as fleet:
            fleet["pools"]["default"] = {
                "rollout": {"strategy": "OnDelete"},
                "vcpu_type": "Nehalem",
            }
            fleet["kubernetes"] = {"images": {"libvirt": "localhost/libvirt:2"}}
        assert reported(stack.up(), "pods-outdated") == set(before)
    assert stack.live.pods() == before


@pytest.mark.slow
def test_the_first_arm_host_gets_its_own_images_and_restarts_no_other_pod(new_stack, tmp_path):
    label = {"kubernetes.io/arch": "arm64"}
    stack = new_stack("mix").declare({"mix-x86": host()}).init().provide_hosts()
    stack.up()
    before = stack.live.pods()["mix-x86"]
    with stack.edit() as fleet:
        fleet["hosts"]["mix-arm"] = arm(tmp_path, labels=label)
        fleet["pools"] = {"arm": {"match": label}}
    stack.provide_hosts(["mix-arm"]).lab.add_nodes(["mix-arm"], label)

    stack.up()

    images = [
        (pod["spec"]["nodeName"], pod["spec"]["containers"][0]["image"].endswith("-aarch64"))
        for pod in stack.live.objects("pods")
    ]
    assert sorted(images) == [("mix-arm", True)] * 2 + [("mix-x86", False)] * 2
    assert stack.live.pods()["mix-x86"] == before
