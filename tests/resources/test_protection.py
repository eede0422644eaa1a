"""The order in which `destroy` meets the resources, whatever parts a program makes."""

import asyncio

import pulumi
import pytest

from novapool.resources import (
    ComputeNodes,
    ComputeNodesArgs,
    ComputePool,
    ComputePoolArgs,
    Deployment,
    HostAggregates,
    HostAggregatesArgs,
    KubernetesConnection,
    Libvirt,
    LibvirtArgs,
    OpenStackConnection,
)
from tests.fleets import SECRETS, host
from tests.plan.hardware import arm
from tests.resources.stack import shipped_program

ARM = {"kubernetes.io/arch": "arm64"}


@pytest.fixture
def stack(stack, tmp_path):
    return stack.declare(
        {"x": host(), "a": arm(tmp_path, labels=ARM)},
        pools={"arm": {"match": ARM, "arch": "aarch64"}},
        flavors={"small": {"vcpus": 1, "ram_mb": 512, "pool": "default"}},
    ).provide_hosts()


def first_parts():
    deployment = Deployment.prepare(
        pulumi.Config().require("fleet"),
        kubernetes=KubernetesConnection(),
        openstack=OpenStackConnection(),
        secrets=SECRETS,
    )
    nodes = ComputeNodes("nodes", ComputeNodesArgs(deployment=deployment))
    Libvirt("libvirt", LibvirtArgs(deployment=deployment, nodes=nodes))
    return deployment, nodes


def other_parts(deployment, nodes):
    for name in deployment.plan.pools:
        ComputePool(name, ComputePoolArgs(deployment=deployment, nodes=nodes, pool=name))
    HostAggregates("aggregates", HostAggregatesArgs(deployment=deployment))


def parts():
    other_parts(*first_parts())


async def parts_with_a_pause():
    made = first_parts()
    await asyncio.sleep(0.1)
    other_parts(*made)


def fleet_in_an_apply():
    pulumi.Output.from_input(None).apply(lambda _: shipped_program())


@pytest.mark.parametrize("program", [shipped_program, fleet_in_an_apply, parts, parts_with_a_pause])
@pytest.mark.parametrize("own_namespace", [True, False])
def test_destroy_comes_to_the_lock_first_and_to_the_identity_last(stack, program, own_namespace):
    if not own_namespace:
        stack.cluster.put({"kind": "Namespace", "metadata": {"name": "novapool-f"}})
        with stack.edit() as fleet:
            fleet["kubernetes"] = {"create_namespace": False}
    stack.program = program
    run = stack.up()

    def needs(name):
        return run[name].needs.union(*map(needs, run[name].needs))

    kinds = ("kubernetes:", "openstack:")
    objects = {name for name in run.resources if run[name].options.type.startswith(kinds)}
    assert run["DestroyLock/f"].options.protect
    assert needs("DestroyLock/f") >= objects > {"Flavor/small", "DaemonSet/f-libvirt-aarch64"}
    assert [name for name in objects if "openstack/f-identity" not in needs(name)] == []


def test_a_program_that_fails_between_its_parts_leaves_the_lock_as_it_was(stack):
    def failing():
        first_parts()
        raise pulumi.RunError("a fault of the program's own")

    stack.program = parts
    lock = stack.up()["DestroyLock/f"]
    stack.program = failing
    stack.up(succeeds=False)

    assert stack.state["DestroyLock/f"] is lock


def test_a_part_that_the_lock_could_not_cover_is_refused(stack):
    def program():
        made = first_parts()
        pulumi.Output.from_input(None).apply(lambda _: other_parts(*made))

    stack.program = program

    assert "none in an `apply`" in stack.up(succeeds=False).said
    assert stack.nova.held == {}


def test_parts_that_are_all_made_in_an_apply_are_refused_before_any_object(stack):
    stack.program = lambda: pulumi.Output.from_input(None).apply(lambda _: parts())

    assert "none in an `apply`" in stack.up(succeeds=False).said
    assert (stack.cluster.running(), stack.nova.held) == ({}, {})


@pytest.mark.parametrize(
    ("config", "protected"),
    [({}, {"DaemonSet/f-libvirt", "DestroyLock/f"}), ({"protect": "false"}, set())],
)
def test_protection_is_on_until_the_stack_turns_it_off(stack, config, protected):
    stack.config = config
    resources = stack.preview().resources
    assert {name for name in resources if resources[name].options.protect} == protected
