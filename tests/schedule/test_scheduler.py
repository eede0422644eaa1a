"""What the scheduler respects and prefers, each on the smallest cloud that shows it."""

import pytest

from novapool.schedule import scheduler
from novapool.schedule.capacity import Capacity, undrainable
from novapool.schedule.model import Move, Request, Wave
from tests.schedule.clouds import Small


def places(schedule):
    return [move.destination for move in schedule.moves]


def test_a_rack_is_refused_as_a_whole_although_each_of_its_hosts_could_go():
    cloud = Small().host("a", "b", cpu="cascadelake").host("c").server("a").server("b")

    assert places(cloud.plan("together", "a")) == ["b"]
    refused = cloud.plan("together", "ab")
    assert (refused.waves, [stuck.server for stuck in refused.stuck]) == ([], ["a.1", "b.2"])
    assert "b: It is being emptied too." in refused.stuck[0].reason
    assert "c: blocked: " in refused.stuck[0].reason


@pytest.mark.parametrize("resource", ["VCPU", "MEMORY_MB", "DISK_GB", "PCPU", "CUSTOM_FPGA"])
def test_every_resource_class_counts(resource):
    cloud = Small().host("a", "b").server("a", resources={resource: 4})
    cloud.server("b", resources={resource: 7})
    cloud.hosts["b"]["capacity"][resource] = 10

    (stuck,) = cloud.plan("together", "a").stuck
    assert stuck.reason == f"b: It has too little free {resource}."
    cloud.hosts["b"]["capacity"][resource] = 11
    assert places(cloud.plan("together", "a")) == ["b"]


@pytest.mark.parametrize(
    ("host", "server", "words"),
    [
        ({"enabled": False}, {}, "is disabled"),
        ({"up": False}, {}, "is down"),
        ({"fault": "The Node is NotReady."}, {}, "NotReady"),
        ({"largest": {"VCPU": 1}}, {}, "no server that much VCPU"),
        ({}, {"requires": ["CUSTOM_SSD"]}, "lacks CUSTOM_SSD"),
        ({"traits": ["CUSTOM_SLOW"]}, {"forbids": ["CUSTOM_SLOW"]}, "forbids"),
        ({"only_for": ["CUSTOM_WINDOWS"]}, {}, "only guests that require CUSTOM_WINDOWS"),
        ({"projects": ["theirs"]}, {"project": "ours"}, "other projects"),
    ],
)
def test_what_keeps_a_guest_off_a_host_is_named(host, server, words):
    cloud = Small().host("a").host("b", state=host).server("a", 2, **server)
    assert words in cloud.plan("together", "a").stuck[0].reason


def test_like_hosts_come_first_and_of_those_the_emptiest():
    cloud = Small().host("source", "full", "roomy", cpu="broadwell").server("full", 5)
    cloud.host("richer", cpu="skylake", size=99).host("unread", cpu=None, size=99)
    cloud.server("source", 5, 5, 5, 5)
    cloud.hosts["richer"]["capacity"]["VCPU"] = 5
    cloud.server("source", 4)

    found = places(cloud.plan("together", ["source"], accepted=["cpu"]))

    assert found == ["roomy", "full", "roomy", "richer", "unread"]


def test_a_fit_that_no_greedy_choice_finds_is_found():
    cloud = Small().host("a", size=20).host("b", "c").server("a", 5, 4, 3, 3, 3, 2)
    assert len(cloud.plan("together", "a").moves) == 6


def test_only_the_first_hosts_guests_move_twice():
    cloud = Small().host(*"abcdef")
    for name in cloud.hosts:
        cloud.server(name, *[2] * (1 if name == "d" else 3))

    schedule = cloud.plan("in_waves")

    assert schedule.waves[0].hosts == ["d"]
    assert len(schedule.moves) == len(cloud.servers) + 1


def test_an_empty_host_goes_first_so_that_nobody_moves_twice_and_never_beside_its_guests():
    cloud = Small().host("a", "b", "c").server("b", 3, 3, 3).server("c", 3, 3, 3)

    schedule = cloud.plan("in_waves", per_zone="100%")

    assert [wave.hosts for wave in schedule.waves] == [["a"], ["b"], ["c"]]
    assert places(schedule) == [*"aaa", *"bbb"]


def test_a_guest_keeps_its_own_cpu_and_so_can_come_back_from_a_richer_host():
    cloud = Small().host("old", cpu="broadwell").host("new", cpu="skylake").server("old")
    plan, occupancy = cloud.inputs

    schedule = scheduler.in_waves(plan, occupancy, Request(["new", "old"], first=["old"]))

    assert [move[1:] for move in schedule.moves] == [("old", "new"), ("new", "old")]


def test_no_guest_is_parked_where_it_could_not_leave():
    cloud = Small().host("a").host("b", qemu="9.0.0").server("a")
    plan, occupancy = cloud.inputs

    stuck = scheduler.in_waves(plan, occupancy, Request(["a"], later=["b"])).stuck
    assert "could not leave it again" in stuck[0].reason
    assert [wave.hosts for wave in cloud.plan("in_waves").waves] == [["b"], ["a"]]


def test_guests_that_cannot_move_keep_their_hosts_out_unless_they_may_stay():
    cloud = Small().host(*"abcde").server("a", status="SHUTOFF").server("b", group="tied")
    cloud.server("c", status="RESCUE").server("e", resized_from="d", status="VERIFY_RESIZE")
    cloud.groups["tied"] = {"policy": "affinity"}

    schedule = cloud.plan("in_waves", "abcd")
    assert {stuck.host: stuck.hindrance for stuck in schedule.stuck} == {
        "a": "stopped",
        "b": "no-destination",
        "c": "immovable",
        "d": "stopped",
    }
    allowed = cloud.plan("in_waves", "abcd", stopped=True, staying=["b.2"])
    assert (allowed.blocked, allowed.moves, len(allowed.staying)) == ({"c"}, [], 3)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda cloud: None, None),
        (lambda cloud: cloud.server("a"), "a has gained a.2"),
        (lambda cloud: cloud.servers.clear(), "a.1 has left a"),
        (lambda cloud: cloud.server("b", 10), "can no longer go to b. It has too little free VCPU"),
        (lambda cloud: cloud.hosts["b"].update(up=False), "Its service is down"),
        (lambda cloud: cloud.servers["a.1"].update(status="SHUTOFF"), "a.1 cannot move"),
    ],
)
def test_a_wave_that_no_longer_holds_says_why(change, words):
    cloud = Small().host("a", "b").server("a")
    change(cloud)

    why = scheduler.outdated(*cloud.inputs, Request(["a"]), Wave(["a"], [Move("a.1", "a", "b")]))

    assert words in why if words else why is None


def test_an_evacuation_keeps_the_backend_and_the_cpu_and_no_local_disk_is_lost_unasked():
    dead = {"up": False}
    cloud = Small().host("rbd", pool="ceph", qemu="9.0.0", state=dead).host("local", state=dead)
    cloud.host("poor", cpu="broadwell", pool="ceph").host("good", pool="ceph", size=1).host("other")
    cloud.server("rbd", 1, 1).server("local", 1, 1).server("local", volume_backed=True)

    found = cloud.plan("evacuation", ["rbd", "local"], rebuilt=["local.3"])

    assert {move.server: move.destination for move in found.moves} == {
        "rbd.1": "good",
        "local.3": "other",
        "local.5": "other",
    }
    assert {s.server: s.hindrance for s in found.stuck} == {
        "rbd.2": "no-destination",
        "local.4": "disk",
    }
    assert "poor" in places(cloud.plan("evacuation", ["rbd"], accepted=["cpu"]))


def test_each_loss_is_judged_alone():
    cloud = Small().host("a", "b", rack="r1").host("c", rack="r2").host("d", cpu="rome", rack="r2")
    cloud.server("a", 6).server("b", 5).server("d")
    capacity = Capacity(*cloud.inputs)

    by_rack = [(x.name, x.hosts, x.stranded, x.lose_disk) for x in capacity.losses("rack")]
    assert by_rack == [("r1", ["a", "b"], ["b.2"], ["a.1"]), ("r2", ["c", "d"], ["d.3"], [])]
    assert [loss.name for loss in capacity.losses("host") if loss.stranded] == ["d"]
    assert [(row.hosts, row.guests, row.free["VCPU"]) for row in capacity.usage()] == [
        (1, 1, 9),
        (3, 2, 19),
    ]
    assert undrainable(*cloud.inputs, "abcd") == ["d"]
