"""Each pool's list of hosts says exactly what their Nodes are to be marked with."""

import pytest

from novapool.fleet import load_fleet
from novapool.plan import build_plan
from novapool.render import render_fleet, render_node
from novapool.render.roster import Entry, entries, entries_in, render_roster
from tests.fleet.test_packed import FILES
from tests.fleets import findings_of, host, plan_of

POOLS = {"gpu": {"match": {"role": "gpu"}, "deployed_as": "cuda"}}
ID = "11111111-2222-4333-8444-555555555555"


def rosters(plan):
    return [render_roster(plan, pool) for pool in plan.pools]


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.parent.name)
def test_the_lists_read_back_as_the_marks_of_the_nodes(file):
    plan = build_plan(load_fleet(file))
    listed = entries_in(each for each in render_fleet(plan) if each["kind"] == "ConfigMap")

    nodes = [render_node(plan, each)["metadata"] for each in plan.hosts.values() if each.managed]
    marks = {n["name"]: Entry.on(plan.fleet.name, n["labels"], n["annotations"]) for n in nodes}
    assert listed == marks == entries(plan)


def test_a_list_holds_what_differs_from_the_nodes_name_and_only_our_hosts():
    hosts = {
        "a": host(None),
        "B": host(None, role="gpu") | {"service": "b.example.net", "compute_id": ID},
        "theirs": host(None),
    }
    plan = plan_of(hosts, pools=POOLS, manage_pods=["a", "B"])
    notes = {"novapool/host": "B", "novapool/service": "b.example.net", "novapool/compute-id": ID}

    assert render_roster(plan, "default")["data"] == {"a": "{}"}
    assert entries_in(rosters(plan)) == {
        "a": Entry("default", {"novapool/host": "a", "novapool/service": "a"}),
        "b": Entry("cuda", notes),
    }


def test_a_node_that_is_named_after_its_compute_id_keeps_that_id():
    plan = plan_of({"a": host(None) | {"node": ID, "compute_id": ID}})
    assert entries_in(rosters(plan)) == entries(plan)


def test_a_node_that_two_pools_list_is_left_out():
    before = plan_of({"a": host(None), "b": host(None)}, pools=POOLS)
    after = plan_of({"a": host(None), "b": host(None, role="gpu")}, pools=POOLS)
    assert list(entries_in([render_roster(before, "default"), render_roster(after, "gpu")])) == [
        "a"
    ]


@pytest.mark.parametrize("text", ["", "gpu", "[]", "null"])
def test_an_entry_that_is_damaged_is_left_out_so_that_up_can_repair_it(text):
    (roster,) = rosters(plan_of({"a": host(None), "b": host(None)}))
    roster["data"]["b"] = text
    assert list(entries_in([roster])) == ["a"]


@pytest.mark.parametrize(("size", "refused"), [(1100, False), (1500, True)])
def test_a_pool_whose_list_would_not_fit_a_config_map_is_refused(size, refused):
    domain = ".".join(["d" * 58] * 4)
    hosts = {f"h{n}.{domain}": {"node": f"n{n}.{domain}"} for n in range(size)}
    plan = plan_of(hosts)

    found = [(each.severity, each.message) for each in findings_of(plan, "pool-size")]

    assert found == [("error", "pool default has too many hosts: 1,500")] * refused
    listed = render_roster(plan, "default")["data"]
    assert (len("".join([*listed, *listed.values()])) > 2**20) == refused
