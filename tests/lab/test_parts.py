"""Programs that use the parts without `ComputeFleet`, under `destroy`."""

import json

import pytest

from tests.fleets import host
from tests.plan.hardware import arm

pytestmark = pytest.mark.engine

ARM = {"kubernetes.io/arch": "arm64"}
BEGINNING = """
import pulumi
from novapool.resources import *
from novapool.resources.outputs import awaited

given = args_from_config(pulumi.Config())
deployment = Deployment.prepare(
    given.fleet,
    kubernetes={cluster},
    openstack=given.openstack,
    secrets=given.secrets,
    **({{}} if given.protect else {{"protect": False}}),
)
"""
PODS = """
own = pulumi.ResourceOptions(providers=[kubernetes_provider("own", given.kubernetes)])
nodes = ComputeNodes("nodes", ComputeNodesArgs(deployment=deployment), own)
libvirt = Libvirt("libvirt", LibvirtArgs(deployment=deployment, nodes=nodes), own)
# Like a lookup, this lets Pulumi's event loop run before the program has made all its parts.
awaited(libvirt.daemon_set.urn)
for name in deployment.plan.pools:
    ComputePool(name, ComputePoolArgs(deployment=deployment, nodes=nodes, pool=name), own)
"""
AGGREGATES = 'HostAggregates("aggregates", HostAggregatesArgs(deployment=deployment))'
PROGRAMS = {
    "parts": BEGINNING.format(cluster="given.kubernetes") + PODS + AGGREGATES,
    "alone": BEGINNING.format(cluster=None) + AGGREGATES,
}


def resources(stack):
    state = json.loads(stack.pulumi("stack", "export"))["deployment"]["resources"]
    return {resource["urn"] for resource in state}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_refused_destroy_deletes_nothing_and_an_allowed_one_everything(new_stack, tmp_path, name):
    hosts = {f"{name}-x": host(), f"{name}-a": arm(tmp_path, labels=ARM)}
    pools = {"arm": {"match": ARM, "arch": "aarch64"}}
    flavors = {f"{name}.small": {"vcpus": 1, "ram_mb": 512, "pool": "default"}}
    stack = new_stack(name).declare(hosts, pools=pools, flavors=flavors).init().provide_hosts()
    (stack.folder / "__main__.py").write_text(PROGRAMS[name])
    stack.pulumi("config", "rm", "protect")
    stack.up()
    live = stack.live
    before = resources(stack), live.pods(), live.aggregates(), live.flavors()
    assert live.flavors()
    assert len(live.running()) == (2 if name == "parts" else 0)

    assert "protect" in stack.pulumi("destroy", "--yes", "--skip-preview", succeeds=False)
    assert (resources(stack), live.pods(), live.aggregates(), live.flavors()) == before

    stack.pulumi("config", "set", "protect", "false")
    stack.up()
    stack.destroy()
    assert (live.running(), live.aggregates(), live.flavors()) == ({}, {}, [])
