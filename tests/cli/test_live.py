"""The live commands' arguments and reports, on a deployed fleet in memory."""

import json
from types import SimpleNamespace

import pytest
import yaml

from novapool.cli import live
from novapool.cloud.libvirt_pods import LibvirtShell
from novapool.importers.discovery import discover
from tests.cli.run import novapool
from tests.cloud.hosts import Pods, node, virsh
from tests.cloud.site import Cloud
from tests.fleets import fleet_data


@pytest.fixture
def cloud(monkeypatch):
    cloud = Cloud()
    monkeypatch.setattr("novapool.cli.sites.open_site", lambda *_: cloud)
    monkeypatch.setattr(live, "open_site", lambda *_: cloud)
    monkeypatch.setattr("novapool.cli.options.load_plan", lambda *_: cloud.plan)
    return cloud


def test_a_drain_says_what_would_move_and_then_moves_it(cloud):
    planned = novapool("drain", "a", "--dry-run")
    assert planned.stdout.endswith("a: 1 guest would move, with 0 GiB; its service is enabled\n")
    done = json.loads(novapool("drain", "a", "--to", "b", "--json").stdout)
    assert (done["service"], done["dry_run"], cloud.web.host) == ("disabled", False, "b")
    assert done["moves"] == [{"server": "1", "name": "web", "source": "a", "destination": "b"}]
    cloud.lease = None
    assert novapool("drain", "a", "--undo").stdout.endswith("a: its service is enabled\n")


def test_a_dry_rollout_lists_its_waves_and_counts_none_as_done(cloud):
    said = novapool("rollout", "--dry-run", "--canary", "a", "--limit", "1").stdout
    assert said.endswith("wave 1: a\n1 host would be rolled, 1 left\n")
    planned = json.loads(novapool("rollout", "--dry-run", "--exclude", "a", "--json").stdout)
    assert (planned["waves"], planned["done"]) == ([["b"]], [])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("drain c", "is called c"),
        ("drain a --to a", "--to names a, which is a host to empty"),
        ("drain a --accept anything", "--accept does not take 'anything'"),
        ("rollout --canary a --exclude a", "--canary names a"),
        ("rollout --per-zone 0", "--per-zone: '0' is neither"),
    ],
)
def test_bad_arguments_change_nothing(cloud, arguments, cause):
    done = novapool(*arguments.split())
    assert (done.exit_code, cloud.lease) == (2, None)
    assert cause in done.stderr


def test_discover_says_what_it_would_write_and_what_it_wrote(tmp_path, monkeypatch):
    fleet, answers = tmp_path / "fleet.yaml", {"a": virsh()}
    data = fleet_data("hosts.yaml", discovery={"selector": {"role": "compute"}})
    fleet.write_text(yaml.safe_dump(data))
    cluster = SimpleNamespace(nodes=lambda: {"a": node("a")}, get=lambda path: None)
    nova = SimpleNamespace(services=lambda: ["a"], hypervisors=list)
    monkeypatch.setattr(live, "Cluster", lambda _: cluster)
    monkeypatch.setattr(live, "Nova", lambda _: nova)
    monkeypatch.setattr(LibvirtShell, "find", lambda *_: Pods(answers))
    monkeypatch.setattr(discover, "running_digests", lambda *_: None)

    assert novapool("discover", fleet, "--dry-run").stdout.endswith("hosts.yaml would change\n")
    found = json.loads(novapool("discover", fleet, "--json").stdout)
    assert (found["added"], found["sources"]) == (["a"], {"a": "libvirt"})
    assert novapool("discover", fleet).stdout.endswith("hosts.yaml is up to date\n")
    answers["a"] = virsh("rome")
    assert "CPU: a\n" in novapool("discover", fleet).stdout
