"""A stack has no resource for a Node, so the pack reads hosts' pools from the lists of hosts."""

import pytest
import yaml

from novapool.readback.objects import UNKNOWN
from novapool.readback.stack import Nodes, load_facts
from tests.fleets import fleet_data, host
from tests.policy.test_own_stacks import resources_of

POOLS = {"gpu": {"match": {"role": "gpu"}}}
HOSTS = {"a": host(), "b": host(role="gpu")}


@pytest.fixture
def resources(tmp_path):
    (tmp_path / "deployed.yaml").write_text(yaml.dump(fleet_data(HOSTS, pools=POOLS)))
    return [each for each in resources_of(tmp_path / "deployed.yaml") if each.kind != "Node"]


def nodes_of(resources, folder, facts):
    (folder / "facts.yaml").write_text(yaml.dump(facts))
    return Nodes(load_facts({"file": "facts.yaml"}, folder), resources)


def named(resources, name):
    (found,) = (each for each in resources if each.name == name)
    return found


def placed(nodes, resources):
    sets = {each.name.rpartition("-")[2]: each for each in resources if each.kind == "DaemonSet"}
    return {name: nodes.selected_by(s.get("spec", "template", "spec")) for name, s in sets.items()}


@pytest.mark.parametrize(
    "facts",
    [HOSTS, {"a": host()}, fleet_data({"a": host(role="gpu"), "b": host()}, pools=POOLS)],
    ids=["hosts only", "a host is missing", "the fleet file differs"],
)
def test_the_lists_say_where_pods_run_whatever_the_facts_say(resources, tmp_path, facts):
    nodes = nodes_of(resources, tmp_path, facts)
    assert placed(nodes, resources) == {"libvirt": ("a", "b"), "default": ("a",), "gpu": ("b",)}


def test_the_fleet_file_stands_in_for_a_list_that_the_stack_lacks(resources, tmp_path):
    resources.remove(named(resources, "novapool-hosts-gpu"))
    nodes = nodes_of(resources, tmp_path, fleet_data(HOSTS, pools=POOLS))
    assert placed(nodes, resources)["gpu"] == ("b",)


def test_a_list_that_is_not_known_yet_is_unreadable(resources, tmp_path):
    roster = named(resources, "novapool-hosts-gpu")
    roster.props["data"] = UNKNOWN
    assert nodes_of(resources, tmp_path, HOSTS).unreadable == [roster]


@pytest.mark.parametrize("label", ["novapool/fleet", "novapool/pool"])
def test_a_config_map_without_all_the_labels_of_a_list_places_no_host(resources, tmp_path, label):
    del named(resources, "novapool-hosts-gpu").props["metadata"]["labels"][label]
    assert placed(nodes_of(resources, tmp_path, HOSTS), resources)["gpu"] == ()
