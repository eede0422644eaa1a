"""A plain `up` takes over a stack that the first release deployed."""

from unittest import mock

import pytest

from lab.project import first_release
from tests.fleets import host

pytestmark = [pytest.mark.slow, pytest.mark.engine]

HOSTS = [f"upg-{number}" for number in range(1, 7)]


def kept(live):
    libvirt = {node: pods["libvirt"] for node, pods in live.pods().items()}
    uuids = {name: each["uuid"] for name, each in live.raw_aggregates().items()}
    return live.daemon_sets(), uuids, live.aggregates(), libvirt


def test_it_replaces_nothing_although_it_is_killed_twice(new_stack, tmp_path):
    hosts = {name: host(pool="b" if name > "upg-4" else "a") for name in HOSTS}
    pools = {"b": {"match": {"pool": "b"}, "rollout": {"strategy": "OnDelete"}}}
    flavors = {"upg.small": {"vcpus": 1, "ram_mb": 64, "pool": "b"}}
    stack = new_stack("upg").declare(hosts, pools=pools, zones={"by": "cpu"}, flavors=flavors)
    live = stack.init().provide_hosts().live
    with mock.patch.dict(stack.environment, PYTHONPATH=str(first_release(tmp_path))):
        stack.up()
    before, pods = kept(live), live.pods()

    stack.pulumi("stack", "init", "second", "--copy-config-from=upg")
    assert "[fleet-claimed]" in stack.up(succeeds=False)
    stack.pulumi("stack", "select", "upg")

    # First amid the restarts, and then while Pulumi deletes the NodePatches.
    stack.kill_up_when(lambda: live.pods().get("upg-2") != pods["upg-2"])
    stack.pulumi("cancel", "--yes")
    stack.kill_up_when(lambda: "pulumi.com/patchForce" not in live.marks("upg-1"))
    stack.pulumi("cancel", "--yes")
    stack.up()

    assert kept(live) == before
    assert sorted(node for node, now in live.pods().items() if now != pods[node]) == HOSTS[:4]
    assert "NodePatch" not in stack.pulumi("stack", "export")
    assert stack.changes() == []
    secrets = live.named("secrets")
    for pod in live.objects("pods"):
        mounted = (v["secret"]["secretName"] for v in pod["spec"]["volumes"] if "secret" in v)
        assert all(name in secrets for name in mounted)
    assert {s.status for s in live.cloud.compute.services() if s.host in HOSTS} == {"enabled"}
