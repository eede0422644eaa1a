"""What `up` makes of Neutron's agents, a moving tag and a failed start. The tests run in order."""

import json
import re

import pytest

from tests.fleets import host
from tests.lab.stack import reported

TAG = "localhost/pulled-libvirt:1"


@pytest.fixture(scope="module")
def stack(new_stack, lab):
    hosts = {name: host() for name in ("day-1", "day-2")}
    stack = new_stack("day").declare(hosts, kubernetes={"images": {"libvirt": TAG}})
    yield stack.init().provide_hosts(record_only=False)
    set_agents(lab)
    stack.destroy()


def set_agents(lab, *hosts):
    kind = "OVN Controller agent"
    agents = [{"id": each, "host": each, "agent_type": kind, "alive": True} for each in hosts]
    cloud = lab.openstack()
    url = f"{cloud.session.get_endpoint(service_type='network')}/v2.0/agents"
    cloud.session.put(url, json={"agents": agents})


def disabled(stack):
    services = stack.live.cloud.compute.services(binary="nova-compute")
    return [s.host for s in services if s.host.startswith("day-") and s.status == "disabled"]


def test_a_host_under_another_name_in_neutron_is_disabled_until_that_is_mended(stack, lab):
    set_agents(lab, "day-1", "day-2.example.net")

    output = stack.up()
    assert (reported(output, "network-agent"), disabled(stack)) == ({"day-2"}, ["day-2"])
    assert "day-2.example.net" in output
    status = stack.novapool("status", str(stack.fleet_file), "--no-exec", "--json", succeeds=False)
    errors = [each for each in json.loads(status)["findings"] if each["severity"] == "error"]
    assert [(each["rule"], each["hosts"]) for each in errors] == [("network-agent", ["day-2"])]

    set_agents(lab, "day-1", "day-2", "day-3")
    stack.preview()
    assert disabled(stack) == ["day-2"]
    stack.up()
    assert disabled(stack) == []


def test_a_new_host_joins_only_once_libvirts_image_is_pinned(stack):
    with stack.edit() as fleet:
        fleet["hosts"]["day-3"] = host()
    stack.provide_hosts(["day-3"])

    output = stack.up(succeeds=False)
    assert reported(output, "image-drift") == {"day-3"}
    assert "day-3" not in stack.live.pods()

    with stack.edit() as fleet:
        fleet["kubernetes"]["images"]["libvirt"] = re.search(r"`libvirt: (\S+)`", output)[1]
    stack.up()
    assert "day-3" in stack.live.pods()


def test_the_cause_of_a_failed_start_is_shown_early_and_is_in_the_error(stack):
    with stack.edit() as fleet:
        fleet["kubernetes"]["images"]["nova_compute"] = "localhost/never-starts:1"
        fleet["timeouts"]["rollout"] = 20

    output = stack.up(succeeds=False)

    for rule in ("pod-failing", "rollout"):
        assert re.search(rf"\[{rule}\].*This image never starts", output)
