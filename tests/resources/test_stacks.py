"""The shipped stacks, through the shipped program."""

import pytest

from tests.fleets import ROOT, STACK_SECRETS
from tests.resources.stack import name_in
from tests.shipped import aggregates_of, pools_of, zones_of
from tests.test_pinned import assert_pinned

OPTIONS = (
    "protect",
    "retainOnDelete",
    "deleteBeforeReplace",
    "ignoreChanges",
    "additionalSecretOutputs",
    "replaceOnChanges",
    "importId",
)


def shipped(stack, name):
    stack.fleet_file = ROOT / "stacks" / name / "fleet.yaml"
    stack.secrets |= STACK_SECRETS[name]
    return stack.provide_hosts()


def described(resource):
    options = resource.options
    words = [resource.urn.split("::", 2)[2]]
    if options.provider:
        words.append(f"provider={name_in(options.provider.rpartition('::')[0])}")
    for option in OPTIONS:
        if value := getattr(options, option):
            words.append(option if value is True else f"{option}={','.join(sorted(value))}")
    if timeout := options.customTimeouts.create:
        words.append(f"timeout={timeout}")
    return " ".join(words)


def test_no_resource_is_renamed_or_loses_an_option(stack):
    lines = [
        f"{name} {described(resource)}"
        for name in STACK_SECRETS
        for resource in shipped(stack, name).preview().resources.values()
    ]
    assert_pinned("urns", sorted(lines), "A new URN deletes the old resource in every stack.")


@pytest.mark.parametrize("name", STACK_SECRETS)
def test_a_stack_deploys_exports_a_summary_and_settles(stack, name):
    outputs = shipped(stack, name).up().outputs

    assert stack.nova.members() == {f"{name}-{k}": v for k, v in aggregates_of(name).items()}
    assert {node: sorted(pods) for node, pods in stack.cluster.running().items()} == {
        host: [f"{name}-libvirt", f"{name}-nova-compute-{pool}"]
        for pool, members in pools_of(name).items()
        for host in members
    }
    assert outputs["pools"] == {pool: len(hosts) for pool, hosts in pools_of(name).items()}
    assert outputs["zones"] == {zone: len(hosts) for zone, hosts in zones_of(name).items()}
    assert outputs["aggregates"] == {aggregate: f"id-{aggregate}" for aggregate in stack.nova.held}
    assert (outputs["namespace"], outputs["waiting"]) == (f"novapool-{name}", [])
    assert outputs["flavors"]
    scheduler = [need["option"] for need in outputs["control_plane"]["scheduler"]]
    assert "discover_hosts_in_cells_interval" in scheduler
    assert stack.preview().changes == {}
