"""`up` judges a change against what is deployed, and only at its own site and for its own fleet."""

import re

import pytest

from tests.cloud.hosts import domain
from tests.fleets import host

PINNED = {"cpu_pinning": {"dedicated": "4-31", "shared": "0-3"}, "vtpm": {"enabled": True}}


@pytest.fixture
def stack(stack):
    hosts = {name: host(disks="raw") | {"security_driver": "apparmor"} for name in "ab"}
    pools = {"raw": {"match": {"disks": "raw"}, "images": {"backend": "raw"}}}
    stack.declare(hosts, PINNED, pools=pools).provide_hosts().up()
    stack.nova.busy.add("a")
    return stack


def relabel(stack, disks, acknowledged=False):
    entry = {"change": "backend", "hosts": ["a"], "old": "raw", "new": "qcow2", "reason": "Volumes"}
    with stack.edit() as fleet:
        fleet["hosts"]["a"]["labels"]["disks"] = disks
        fleet["acknowledge"] = [entry] * acknowledged
    return stack


def uids(stack):
    return {pod["metadata"]["uid"] for pod in stack.cluster.pods_now().values()}


def refusal(stack):
    before = dict(stack.cluster.objects), stack.nova.members(), dict(stack.nova.holders)
    stack.cluster.before_call = lambda method, path: method == "GET" or pytest.fail(path)
    stack.preview(succeeds=False)
    run = stack.up(succeeds=False)
    stack.cluster.before_call = lambda *_: None
    assert (stack.cluster.objects, stack.nova.members(), stack.nova.holders) == before
    return run


def test_an_error_of_impact_stops_up_where_there_are_servers_and_is_a_warning_elsewhere(stack):
    with stack.edit() as fleet:
        del fleet["defaults"]["vtpm"]
        fleet["libvirt"] = {"apparmor": False}
    warnings, _, errors = refusal(stack).said.partition("novapool found")
    assert re.findall(r"\[([a-z-]+)\].*\n  hosts: (.*)", errors) == [("apparmor-off", "a")]
    assert "[feature-change]" in warnings

    stack.nova.busy.clear()
    assert stack.up().reported("apparmor-off") == {"a", "b"}


def test_a_host_in_a_cell_that_is_down_counts_as_occupied(stack):
    stack.nova.in_dead_cell = {"a"}
    assert refusal(relabel(stack, "other")).reported("guard-backend") == {"a"}


@pytest.mark.parametrize("has_record", [True, False])
def test_a_node_that_is_made_again_keeps_its_backend(stack, has_record):
    del stack.cluster.objects["Node", "a"]
    if not has_record:
        del stack.cluster.objects["ConfigMap", "f-record"]
    assert refusal(relabel(stack, "other")).reported("guard-backend") == {"a"}
    relabel(stack, "raw").up()
    assert "f-nova-compute-raw" in stack.cluster.running()["a"]


def test_a_revert_passes_until_a_guest_has_started_under_the_change(stack):
    relabel(stack, "other", acknowledged=True).up()
    relabel(stack, "other").up()
    relabel(stack, "raw").up()
    assert refusal(relabel(stack, "other")).reported("guard-backend") == {"a"}

    relabel(stack, "other", acknowledged=True).up()
    stack.nova.acted["a"] = stack.cluster.now
    assert refusal(relabel(stack, "raw")).reported("guard-backend") == {"a"}


def test_a_change_that_a_host_has_taken_is_not_refused_when_up_is_run_again(stack):
    stack.nova.busy.clear()
    stack.nova.migrations = {"b": 10**6}
    with stack.edit() as fleet:
        fleet["pools"]["raw"]["images"] = {"backend": "qcow2"}
    stack.up(succeeds=False)
    assert list(stack.nova.disabled) == ["b"]

    stack.nova.busy, stack.nova.migrations = {"a", "b"}, {}
    assert refusal(stack).reported("guard-backend") == {"b"}
    stack.nova.busy = {"a"}
    stack.up()
    assert (stack.cluster.outdated(), stack.nova.disabled) == (set(), {})


def test_an_earlier_setting_stays_until_its_last_guest_has_gone(stack):
    with stack.edit() as fleet:
        fleet["defaults"] |= {"vcpu_type": "Westmere", "earlier": [{"vcpu_type": "host-model"}]}
    stack.up()
    with stack.edit() as fleet:
        del fleet["defaults"]["earlier"]

    assert "were not read" in refusal(stack).said
    stack.cluster.virsh["a"] = domain("old", vendor="Intel") + domain("new", "Westmere")
    refused = refusal(stack)
    assert refused.reported("earlier-in-use") == {"a"}
    assert "loses host-model, which is still that of 1 guest: old" in refused.said

    stack.cluster.virsh["a"] = domain("old", "Westmere") + domain("new", "Westmere")
    stack.up()


def test_a_record_that_cannot_be_loaded_stops_up(stack):
    stack.cluster.objects["ConfigMap", "f-record"]["binaryData"]["0.json.xz"] = "AAAA"
    assert "[record-unread]" in refusal(stack).said


@pytest.mark.parametrize("other", ["cluster", "cloud", "both"])
def test_another_site_is_refused_even_if_it_has_a_fleet_of_that_name(stack, other):
    if other != "cloud":
        stack.cluster.uid = "cluster-2"
    if other != "cluster":
        stack.nova.address = "nova.example.org"
    if other == "both":
        stack.cluster.objects["ConfigMap", "f-record"]["data"]["cloud"] = "nova.example.org"
    assert "[wrong-site]" in refusal(stack).said


@pytest.mark.parametrize("manage_pods", ["all", "none"])
def test_a_second_stack_is_refused_until_it_claims_the_fleet_and_then_the_first_is(
    stack, manage_pods
):
    stack.nova.busy.clear()
    with stack.edit() as fleet:
        fleet["manage_pods"] = manage_pods
    stack.up()
    stack.up()
    first, stack.state, pods = stack.state, {}, uids(stack)
    authority = stack.cluster.objects.get(("Secret", "f-guest-ca"))

    stack.config["claim"] = re.search(r"novapool:claim (\w+)", refusal(stack).said)[1]
    run = stack.up()

    assert run["AggregateV2/f-pool-raw"].options.importId == "id-f-pool-raw"
    assert uids(stack) == pods
    assert stack.cluster.objects.get(("Secret", "f-guest-ca")) == authority
    stack.state = first
    assert "[fleet-claimed]" in refusal(stack).said


def test_the_first_recorded_up_can_be_reverted_if_no_host_has_run_it(stack):
    stack.nova.busy.clear()
    with stack.edit() as fleet:
        fleet["libvirt"] = {"apparmor": False}
    stack.up()
    del stack.cluster.objects["ConfigMap", "f-record"]
    stack.nova.busy = {"a", "b"}
    with stack.edit() as fleet:
        fleet["libvirt"], fleet["defaults"]["nova_compute_image"] = {}, "localhost/never-ready:1"
    stack.up(succeeds=False)

    with stack.edit() as fleet:
        fleet["libvirt"] = {"apparmor": False}
        del fleet["defaults"]["nova_compute_image"]
    assert stack.up().reported("apparmor-off") == set()
