"""`up` on a fleet that gains and loses an architecture."""

import pytest

from tests.fleets import host
from tests.plan.hardware import arm

LABEL = {"kubernetes.io/arch": "arm64"}


def libvirts(stack):
    pods = stack.cluster._all("Pod")
    own = (p["spec"] for p in pods if p["metadata"]["labels"]["novapool/component"] == "libvirt")
    return sorted((pod["nodeName"], "aarch64" in pod["containers"][0]["image"]) for pod in own)


@pytest.fixture
def stack(stack):
    return stack.declare({"x": host()}, pools={"arm": {"match": LABEL, "arch": "aarch64"}})


def test_arm_hosts_come_and_go_and_no_other_pod_ends(stack, tmp_path):
    stack.provide_hosts().up()
    ended = []
    stack.cluster.on_pod_end = lambda _, node: ended.append(node)
    with stack.edit() as fleet:
        fleet["hosts"]["a"] = arm(tmp_path, labels=LABEL)

    assert stack.provide_hosts().up().changes["DaemonSet/f-libvirt-aarch64"] == "create"
    assert libvirts(stack) == [("a", True), ("x", False)]
    assert not stack.up().changes

    with stack.edit() as fleet:
        del fleet["hosts"]["a"]
    assert stack.up().changes["DaemonSet/f-libvirt-aarch64"] == "delete"
    assert set(ended) == {"a"}


def test_the_protected_daemon_set_outlasts_the_last_x86_host(stack, tmp_path):
    stack.provide_hosts().up()
    with stack.edit() as fleet:
        fleet["hosts"] = {"a": arm(tmp_path, labels=LABEL)}
    assert "DaemonSet/f-libvirt" in stack.provide_hosts().up().resources
    assert libvirts(stack) == [("a", True)]


def test_a_host_with_servers_changes_its_libvirt_only_when_that_is_acknowledged(stack):
    with stack.edit() as fleet:
        fleet["hosts"]["a"] = host(None)
    stack.provide_hosts().up()
    stack.nova.busy.add("a")
    with stack.edit() as fleet:
        fleet["hosts"]["a"] = host(None, **LABEL)
    assert stack.up(succeeds=False).reported("guard-architecture") == {"a"}
    assert libvirts(stack) == [("a", False), ("x", False)]

    with stack.edit() as fleet:
        entry = {"change": "architecture", "old": "x86_64", "new": "aarch64"}
        fleet["acknowledge"] = [entry | {"hosts": ["a"], "reason": "It was Arm all along."}]
    stack.up()
    assert libvirts(stack) == [("a", True), ("x", False)]


def test_an_arm_node_without_facts_gets_no_x86_pods(stack):
    stack.provide_hosts()
    stack.cluster.objects["Node", "x"] = {"metadata": {"name": "x", "labels": dict(LABEL)}}
    with stack.edit() as fleet:
        fleet["hosts"]["x"] = host(None)
    assert stack.preview(succeeds=False).reported("node-architecture") == {"x"}

    with stack.edit() as fleet:
        fleet["hosts"]["x"] = host(None, **LABEL)
    assert not stack.preview().reported("node-architecture")
