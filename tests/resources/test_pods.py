"""The order of the Kubernetes resources, and the wait for the pods."""

import re

import pytest

from tests.fleets import host

POOL = "DaemonSet/f-nova-compute-default"


@pytest.fixture
def stack(stack):
    hosts = {"a": host(), "b": host(), "c": host(rack="r2")}
    return stack.declare(hosts, pools={"other": {"match": {"rack": "r2"}}}).provide_hosts()


def test_pods_wait_for_their_files_and_aggregates_for_the_pods(stack):
    run = stack.preview()

    def of_kind(*kinds):
        return {name for name in run.resources if name.partition("/")[0] in kinds}

    files = {
        "Namespace/novapool-f",
        "ConfigMap/f-nova-compute-default",
        "Secret/f-nova-compute-default",
    }
    assert run[POOL].needs >= files
    assert run["DaemonSet/f-libvirt"].needs >= {"Secret/f-guest-ca"}
    for needs in (run[name].needs for name in of_kind("AggregateV2")):
        assert needs >= of_kind("DaemonSet") or needs & of_kind("AggregateV2")
    # With another resource's output in its spec, a replaced ConfigMap would replace the DaemonSet.
    assert not run[POOL].options.propertyDependencies["spec"].urns


def test_stalled_pools_fail_every_up_by_cause_and_do_not_hold_up_the_aggregates(stack):
    with stack.edit() as fleet:
        fleet["defaults"]["nova_compute_image"] = "localhost/never-ready:1"
        fleet["pools"]["other"]["nova_compute_image"] = "localhost/never-starts:1"
    assert stack.preview().reported("rollout") == set()

    for _ in range(2):
        run = stack.up(succeeds=False)
        assert run.reported("rollout") == {"a", "b", "c"}
    assert re.search(r"\[rollout\] f-nova-compute-default.*ImagePullBackOff", run.said)
    assert re.search(r"\[rollout\] f-nova-compute-other.*This image never starts", run.said)
    assert stack.nova.members()["f-pool-other"] == ["c"]


def test_the_cause_of_a_failed_start_is_shown_before_the_wait_ends(stack):
    # With a Node to excuse, the DaemonSet's counts do not tell, so the pods are read at once.
    stack.cluster.ready["a"] = False
    with stack.edit() as fleet:
        fleet["defaults"]["nova_compute_image"] = "localhost/never-starts:1"

    early = stack.up(succeeds=False).said.partition("novapool found")[0]

    assert re.search(r"\[pod-failing\].*This image never starts", early)


def test_a_new_host_joins_only_once_libvirts_image_is_pinned(stack):
    with stack.edit() as fleet:
        fleet["kubernetes"] = {"images": {"libvirt": "localhost/pulled-libvirt:1"}}
    stack.up()
    with stack.edit() as fleet:
        fleet["hosts"]["d"] = host()

    run = stack.provide_hosts().up(succeeds=False)
    assert (run.reported("image-drift"), run.resources) == ({"d"}, {})

    with stack.edit() as fleet:
        fleet["kubernetes"]["images"]["libvirt"] = re.search(r"`libvirt: (\S+)`", run.said)[1]
    stack.up()
    assert "d" in stack.cluster.running()


def test_a_host_is_taken_over_only_once_the_other_deployments_pods_have_left(stack):
    spec = {"nodeName": "a", "containers": [{"name": "libvirt"}], "volumes": [{"hostPath": {}}]}
    stack.cluster.other_pods = [{"metadata": {"name": "chart", "namespace": "old"}, "spec": spec}]
    run = stack.up(succeeds=False)
    assert (run.reported("foreign-pods"), run.resources) == ({"a"}, {})

    with stack.edit() as fleet:
        fleet["manage_pods"] = ["b", "c"]
    stack.up()
    assert list(stack.cluster.running()) == ["b", "c"]
    assert stack.nova.members()["f-pool-default"] == ["a", "b"]


def test_another_fleets_node_and_namespace_are_refused_together(stack):
    for kind, name in (("Node", "b"), ("Namespace", "novapool-f")):
        metadata = {"name": name, "labels": {"novapool/fleet": "other"}}
        stack.cluster.put({"kind": kind, "metadata": metadata})
    stack.cluster.daemon_sets = lambda fleet, namespace=None: [{}] * (fleet == "other")

    run = stack.up(succeeds=False)

    assert (run.reported("node-claimed"), run.resources) == ({"b"}, {})
    assert "[namespace-claimed]" in run.said
