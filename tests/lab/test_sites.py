"""A stack keeps to its site, and a fleet to its stack. The other lab has a namesake fleet."""

import json
import re
from unittest import mock

import pytest

from lab import Lab
from tests.fleets import SECRETS, host
from tests.lab.stack import Stack

HOSTS = {"sit-1": host(), "sit-2": host()}
FLAVORS = {"sit.small": {"vcpus": 1, "ram_mb": 64, "pool": "default"}}


@pytest.fixture(scope="module")
def stack(new_stack):
    stack = new_stack("sit").declare(HOSTS, flavors=FLAVORS).init().provide_hosts()
    stack.up()
    return stack


@pytest.fixture(scope="module")
def other(stack, tmp_path_factory):
    lab = Lab.start(tmp_path_factory.mktemp("other-lab"))
    try:
        other = Stack(lab, tmp_path_factory.mktemp("other"), "sit")
        # Nova numbers its aggregates, so each of our ids is one of theirs too.
        for number in range(max(a["id"] for a in stack.live.raw_aggregates().values())):
            other.live.cloud.compute.create_aggregate(name=f"sit-theirs-{number}")
        other.declare(HOSTS).init().provide_hosts().up()
        yield other
    finally:
        lab.stop()


def everything(stack):
    objects = stack.live.objects("daemonsets,configmaps,secrets,pods,leases")
    return objects, stack.live.raw_aggregates(), stack.live.flavors()


def resources(stack):
    state = json.loads(stack.pulumi("stack", "export"))["deployment"]["resources"]
    return {each["urn"]: (each.get("id"), each.get("outputs", {}).get("name")) for each in state}


@pytest.mark.parametrize(
    "variables",
    [["OS_CLIENT_CONFIG_FILE"], ["KUBECONFIG"], ["OS_CLIENT_CONFIG_FILE", "KUBECONFIG"]],
    ids="+".join,
)
def test_no_command_writes_to_another_site(stack, other, variables):
    before = everything(other), resources(stack)
    with mock.patch.dict(stack.environment, {name: other.environment[name] for name in variables}):
        stack.up(succeeds=False)
        assert "[wrong-site]" in stack.up("--refresh=false", succeeds=False)
        assert "belongs to the" in stack.novapool("drain", "sit-1", "-s", "sit", succeeds=False)
        if len(variables) == 2:
            stack.pulumi("destroy", "--yes", "--skip-preview", "--refresh=false", succeeds=False)
        elif variables == ["KUBECONFIG"]:
            said = stack.pulumi("refresh", "--yes", "--skip-preview", succeeds=False)
            assert "this stack belongs to the cluster at" in said
    assert everything(other) == before[0]
    kept = {urn: held for urn, held in before[1].items() if held[0]}
    assert resources(stack).items() >= kept.items()


def test_a_login_in_the_stack_is_never_overruled_by_the_shell(stack, other):
    login, before = stack.lab.os_environment(), everything(other)
    stack.pulumi(
        "config",
        "set-all",
        f"--secret=openstack:password={login['OS_PASSWORD']}",
        f"--plaintext=openstack:authUrl={login['OS_AUTH_URL']}",
        f"--plaintext=openstack:userName={login['OS_USERNAME']}",
        f"--plaintext=openstack:tenantName={login['OS_PROJECT_NAME']}",
    )
    stack.up()
    aggregate = stack.live.raw_aggregates()["pool-default"]["id"]
    with mock.patch.dict(stack.environment, other.lab.os_environment(), OS_PROJECT_ID="theirs"):
        stack.environment["OS_CLIENT_CONFIG_FILE"] = str(other.lab.clouds_yaml)
        stack.up(succeeds=False)
        assert "unset OS_CLOUD" in stack.up("--refresh=false", succeeds=False)
        del stack.environment["OS_CLOUD"]
        stack.live.cloud.compute.remove_host_from_aggregate(aggregate, "sit-1")
        stack.up()
    assert (everything(other), stack.live.aggregates()["pool-default"]) == (before, list(HOSTS))


def test_a_second_stack_can_destroy_nothing_until_it_claims_the_fleet(stack):
    before = everything(stack)
    stack.pulumi("stack", "init", "trial")
    secrets = [f"--secret={key}={value}" for key, value in SECRETS.items()]
    plain = [f"--plaintext=fleet={stack.fleet_file}", "--plaintext=protect=false"]
    stack.pulumi("config", "set-all", *plain, *secrets)

    refusal = stack.up(succeeds=False)
    assert "belongs to the stack novapool/sit" in refusal
    stack.destroy()
    assert everything(stack) == before

    pods = stack.live.pods()
    stack.pulumi("config", "set", "novapool:claim", re.search(r"novapool:claim (\w+)", refusal)[1])
    stack.up()
    stack.pulumi("config", "rm", "novapool:claim")
    assert stack.changes() == []
    assert (stack.live.pods(), *everything(stack)[1:]) == (pods, *before[1:])
    assert "[fleet-claimed]" in stack.preview("--stack=sit", succeeds=False)
