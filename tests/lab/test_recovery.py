"""Killed updates, APIs that are down, and edits made by hand. The tests run in order."""

import json

import pytest
from kubernetes import client

from tests.fleets import host

HOSTS = [f"rec-{n}" for n in range(1, 9)]
AGGREGATES = dict.fromkeys(("cpu-intel-6-106-6", "pool-default", "zone-default"), HOSTS)


@pytest.fixture(scope="module")
def stack(new_stack):
    stack = new_stack("rec").declare(dict.fromkeys(HOSTS, host()), zones={"by": "pool"})
    return stack.init().provide_hosts()


def assert_converges(stack):
    stack.up()
    assert stack.live.aggregates() == AGGREGATES
    assert stack.live.running() == {name: ["libvirt", "nova-compute-default"] for name in HOSTS}


def test_a_killed_up_is_recovered_with_nothing_lost_or_doubled(stack):
    # First among the Kubernetes objects, then among an aggregate's members.
    api = client.CoreV1Api(stack.lab.kubernetes())
    stack.kill_up_when(lambda: api.list_namespaced_secret(stack.live.namespace).items)
    stack.novapool("recover", "rec", "--yes")
    stack.kill_up_when(stack.live.raw_aggregates)
    half_made = stack.live.raw_aggregates()
    pods = stack.live.daemon_sets()
    assert "locked" in stack.up(succeeds=False)

    assert "was created: adopting it" in stack.novapool("recover", "rec", "--yes")
    assert_converges(stack)
    assert stack.live.raw_aggregates()["zone-default"]["uuid"] == half_made["zone-default"]["uuid"]
    assert stack.live.daemon_sets() == pods
    objects = stack.live.objects(
        "configmaps,secrets,daemonsets", "--show-managed-fields", "-l", "novapool/fleet"
    )
    writers = {
        f["manager"]
        for o in objects
        for f in o["metadata"]["managedFields"]
        if f["operation"] == "Apply"
    }
    assert writers == {"novapool", "novapool-record"}
    assert not json.loads(stack.pulumi("stack", "export"))["deployment"].get("pending_operations")


def test_edits_by_hand_show_as_drift_outlast_an_outage_and_are_repaired(stack):
    live, name = stack.live, "rec-nova-compute-default"
    config, pods = live.named("configmaps")[name]["data"], live.pods()
    authority = live.named("secrets")["rec-guest-ca"]["data"]["ca.crt"]

    live.kubectl("patch", "configmap", name, "-p", '{"data": {"nova.conf": "[DEFAULT]"}}')
    live.cloud.compute.remove_host_from_aggregate(
        live.raw_aggregates()["pool-default"]["id"], "rec-2"
    )
    live.cloud.compute.set_aggregate_metadata(
        live.raw_aggregates()["cpu-intel-6-106-6"]["id"], {"novapool_group": "other"}
    )
    live.kubectl("delete", "secret", "rec-guest-ca")
    comment = stack.comment("--no-policy", "--expect-no-changes", succeeds=False)
    drift = [
        "has drifted",
        "3 to update",
        "1 to create",
        f"1 ConfigMap: {name}",
        "rec-pool-default",
    ]
    assert all(words in comment for words in drift), comment

    with stack.lab.pause("nova"):
        assert "connection refused" in stack.up(succeeds=False)
        comment = stack.comment("--no-policy", succeeds=False)
        assert "The preview failed." in comment
        assert "connection refused" in comment
    with stack.lab.pause("kube-apiserver"):
        assert "connection refused" in stack.up(succeeds=False)
    assert live.named("configmaps")[name]["data"] != config
    assert "rec-2" not in live.aggregates()["pool-default"]

    assert_converges(stack)
    assert live.named("configmaps")[name]["data"] == config
    metadata = live.raw_aggregates()["cpu-intel-6-106-6"]["metadata"]
    assert metadata["novapool_group"] == "intel-6-106-6"
    assert live.pods() == pods
    assert live.named("secrets")["rec-guest-ca"]["data"]["ca.crt"] != authority


def test_destroy_leaves_nothing_of_what_was_adopted(stack):
    stack.destroy()
    assert stack.live.aggregates() == {}
    assert stack.live.namespace not in stack.live.named("namespaces")
