import json
import re

import pytest
import yaml
from typer.testing import CliRunner

from novapool.cli.main import app
from novapool.plan.control_plane import control_plane_needs
from tests.features.cases import ALIAS, EVERY_FEATURE, IDS, IN_PLACEMENT, pci, pinning
from tests.features.test_findings import pools
from tests.fleets import CONTROL_PLANE, findings_of, fleet_data, host, plan_of

FILTERS = "filter_scheduler.enabled_filters"
FLAVOR = {"vcpus": 1, "ram_mb": 512, "pool": "default"}


def needs(service, defaults=None, **keys):
    found = control_plane_needs(plan_of({"a": host()}, defaults, **keys)).get(service, ())
    return {need.option or need.why: need.values for need in found}


def run(*arguments):
    return CliRunner().invoke(app, ["control-plane", *map(str, arguments)], catch_exceptions=False)


def test_a_plain_fleet_needs_only_discovery_and_upgrade_levels():
    assert list(needs("scheduler")) == [
        "scheduler.discover_hosts_in_cells_interval",
        "upgrade_levels.compute",
    ]
    assert not needs("novncproxy")


@pytest.mark.parametrize(
    ("keys", "filters"),
    [
        ({"defaults": pinning("2-7")}, ("NUMATopologyFilter",)),
        ({"defaults": pinning(None, "2-7")}, None),
        ({"defaults": pci([IDS])}, ("PciPassthroughFilter",)),
        ({"flavors": {"f": FLAVOR}}, ("AggregateInstanceExtraSpecsFilter",)),
        (
            {
                "flavors": {
                    "f": FLAVOR | {"require_traits": True, "extra_specs": {"hw:numa_nodes": 2}}
                }
            },
            ("NUMATopologyFilter",),
        ),
    ],
)
def test_the_scheduler_needs_the_filters_of_what_is_used(keys, filters):
    assert needs("scheduler", **keys).get(FILTERS) == filters


def test_the_proxy_is_told_which_ca_signs_its_certificate():
    own = needs("novncproxy", libvirt={"vnc_tls": True, "vnc_ca_config_map": "console-ca"})
    assert any(text.endswith("from the proxy's own CA.") for text in own)
    assert any(
        text.endswith("from the hosts' CA.")
        for text in needs("novncproxy", libvirt={"vnc_tls": True})
    )


def test_zones_isolation_and_queues_are_named():
    assert any("one of default;" in text for text in needs("api", zones={"by": "pool"}))
    isolated = needs("scheduler", pools=pools(p={"isolated": True}))
    assert isolated["scheduler.enable_isolated_aggregate_filtering"] == ("true",)
    bus = CONTROL_PLANE["message_bus"] | {"quorum_queues": True}
    quorum = needs("conductor", control_plane={"message_bus": bus})
    assert quorum["oslo_messaging_rabbit.rabbit_quorum_queue"] == ("true",)
    bus = CONTROL_PLANE["message_bus"] | {"queues": "all-quorum", "stream_fanout": True}
    current = needs("conductor", control_plane={"message_bus": bus})
    for name in ("quorum_queue", "transient_quorum_queue", "stream_fanout"):
        assert current[f"oslo_messaging_rabbit.rabbit_{name}"] == ("true",)


def test_the_api_gets_each_alias_of_every_pool_once():
    both = pools(p=pci([IDS], [ALIAS]), q=pci([IDS], [ALIAS, ALIAS | {"name": "other"}]))
    lines = needs("api", pools=both)["pci.alias"]
    assert [json.loads(line)["name"] for line in lines] == ["gpu", "other"]
    assert not findings_of(plan_of({}, pools=both), "control-plane-conflict")


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (pci([IDS], [ALIAS | {"product_id": "0001"}]), "[pci] alias gpu"),
        (pci([IDS], [ALIAS], **IN_PLACEMENT), "pci_in_placement"),
    ],
)
def test_pools_that_contradict_are_reported(tmp_path, other, words):
    both = pools(p=pci([IDS], [ALIAS]), q=other)
    (finding,) = findings_of(plan_of({}, pools=both), "control-plane-conflict")
    assert words in finding.message
    (tmp_path / "fleet.yaml").write_text(yaml.safe_dump(fleet_data({}, pools=both)))
    assert words in run(tmp_path / "fleet.yaml").stderr


def test_the_command_prints_one_service_or_json():
    data = json.loads(run(EVERY_FEATURE, "--json").stdout)
    assert "11000 to 12000" in data["serialproxy"][0]["why"]
    (entry,) = (each for each in data["scheduler"] if each["option"] == "enabled_filters")
    assert (entry["section"], entry["form"]) == ("filter_scheduler", "items")
    assert re.findall("### .*", run(EVERY_FEATURE, "--service", "api").stdout) == ["### nova-api"]
    refused = run(EVERY_FEATURE, "--service", "compute")
    assert (refused.exit_code, "one of api" in refused.stderr) == (2, True)
