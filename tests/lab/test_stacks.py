"""The shipped stacks under their policies, and the largest of them from preview to `destroy`."""

import json
import re

import pytest

from tests.fleets import STACK_SECRETS
from tests.shipped import aggregates_of, pools_of, zones_of

pytestmark = pytest.mark.engine


def shipped(new_stack, name):
    stack = new_stack(name).init(STACK_SECRETS[name])
    stack.add_pack()
    text = stack.fleet_file.read_text()
    stack.fleet_file.write_text(re.sub(r"(expires: .*)\d{4}-", r"\g<1>2999-", text))
    return stack


def deploy(stack):
    live = stack.live
    stack.provide_hosts().up()
    assert live.running() == {
        host: ["libvirt", f"nova-compute-{pool}"]
        for pool, members in pools_of(stack.name).items()
        for host in members
    }
    assert (live.aggregates(), live.zones()) == (aggregates_of(stack.name), zones_of(stack.name))
    assert live.flavors()


@pytest.mark.parametrize("name", ["dev", "staging"])
def test_a_stack_deploys_settles_and_passes_its_policies(new_stack, name):
    stack = shipped(new_stack, name)
    deploy(stack)

    comment = stack.comment("--expect-no-changes")

    assert "The preview passed: no resource changes" in comment
    assert ("**info** `lvm-preview`" in comment) is (name == "staging")


def test_prod_passes_before_anything_exists_resists_destroy_and_then_leaves_nothing(new_stack):
    stack = shipped(new_stack, "prod")
    live = stack.live
    comment = stack.comment()
    assert "The preview passed" in comment
    assert "`not-judged` hosts are in no zone's aggregate yet" in comment

    deploy(stack)
    needs = json.loads(stack.pulumi("stack", "output", "control_plane", "--json"))
    assert "discover_hosts_in_cells_interval" in [each["option"] for each in needs["scheduler"]]
    assert stack.changes() == []

    before = live.pods(), live.aggregates(), live.flavors()
    assert "protect" in stack.pulumi("destroy", "--yes", "--skip-preview", succeeds=False)
    assert (live.pods(), live.aggregates(), live.flavors()) == before
    assert stack.changes() == []
    stack.pulumi("config", "set", "protect", "false")
    stack.up()
    stack.destroy()

    assert live.aggregates() == {}
    assert live.flavors() == []
    assert live.namespace not in live.named("namespaces")
    assert live.objects("clusterroles,clusterrolebindings", "-l", "novapool/fleet=prod") == []
    assert live.objects("pods,daemonsets,configmaps,secrets") == []
