import json

import pytest
from typer.testing import CliRunner

from novapool.cli.main import app
from tests.fleets import CPUS

FLEET = f"""\
version: 1
openstack_release: 2025.1
defaults:
  vcpu_type: Nehalem
  live_migration_interface: eth1
  images: {{backend: lvm, encryption: {{enabled: true}}}}
pools:
  epyc:
    match: {{processor: amd}}
    vcpu_type: host-model
    images: {{backend: raw}}
  gpu: {{match: {{gpu: true}}}}
groups:
  by-cpu: {{cpus: amd-23-49-0}}
  by-label: {{match: {{rack: 9}}}}
  by-name: {{hosts: named}}
zones: {{by: cpu}}
hosts:
  cmp-001:
    labels: {{processor: amd}}
    cpu: &rome [{CPUS}/rome.capabilities.xml, {CPUS}/rome.domcapabilities.xml]
    node: node-7
  racked: {{labels: {{rack: 9}}, cpu: *rome}}
  named: {{labels: {{rack: 9}}, cpu: *rome}}
  milan: {{cpu: {CPUS}/milan.capabilities.xml}}
  bare:
  both: {{labels: {{processor: amd, gpu: true}}}}
"""


@pytest.fixture(autouse=True)
def _fleet_here(tmp_path, monkeypatch):
    (tmp_path / "fleet.yaml").write_text(FLEET)
    monkeypatch.chdir(tmp_path)


def explain(*arguments):
    return CliRunner().invoke(app, ["explain", *arguments])


def explained(host):
    return json.loads(explain(host, "--json").stdout)


def test_each_setting_says_where_it_came_from():
    settings = explained("cmp-001")["settings"]
    assert [
        tuple(settings[key].values())
        for key in ("vcpu_type", "live_migration_interface", "virt_type")
    ] == [
        (["host-model"], "pool", "fleet.yaml", 10),
        ("eth1", "defaults", "fleet.yaml", 5),
        ("kvm", "built-in", None, None),
    ]
    assert "images.encryption.enabled" not in settings


def test_what_the_pool_dropped_is_listed():
    assert {
        each["key"]: (each["line"], each["cause"]) for each in explained("cmp-001")["dropped"]
    } == {
        "vcpu_type": (4, "replaced by pool epyc"),
        "images.backend": (6, "replaced by pool epyc"),
        "images.encryption.enabled": (6, "means nothing to the backend raw"),
    }
    assert explained("milan")["dropped"] == []


@pytest.mark.parametrize(
    ("host", "group", "reason"),
    [
        ("cmp-001", "by-cpu", "pinned by its CPU amd-23-49-0"),
        ("racked", "by-label", "pinned by its labels rack=9"),
        ("named", "by-name", "pinned by its name"),
        ("milan", "amd-25-1-1", "vendor, family, model and stepping"),
        ("bare", None, "no CPU facts"),
    ],
)
def test_the_group_comes_with_its_reason(host, group, reason):
    found = explained(host)
    assert found["group"] == found["zone"] == group
    assert reason in found["reasons"]["group"]["text"]


def test_only_the_hosts_own_errors_set_the_exit_code():
    assert explain("cmp-001").exit_code == 0
    assert explain("both").exit_code == 1
    found = explained("both")
    assert "also matches gpu" in found["reasons"]["pool"]["text"]
    assert "pool-overlap" in [finding["rule"] for finding in found["findings"]]


def test_the_text_has_names_reasons_cpu_and_settings():
    lines = [" ".join(line.split()) for line in explain("cmp-001").stdout.splitlines()]
    assert "node node-7" in lines
    assert "pool epyc: it has the labels processor=amd (fleet.yaml:9)" in lines
    assert "aggregates novapool-cpu-by-cpu, novapool-pool-epyc, novapool-zone-by-cpu" in lines
    assert "images.backend pool fleet.yaml:11 raw" in lines
    assert any(line.startswith("cpu AMD Rome x86_64, family 23 model 49") for line in lines)


@pytest.mark.parametrize(
    "arguments",
    [["fleet.yaml", "cmp-001"], ["cmp-001", "--fleet", "fleet.yaml"], ["CMP-001"], ["node-7"]],
)
def test_ways_to_name_the_fleet_and_the_host(arguments):
    assert json.loads(explain(*arguments, "--json").stdout)["host"] == "cmp-001"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["cmp-01"], "did you mean 'cmp-001'?"),
        (["zzz"], "it has: bare, both"),
        (["a", "b", "c"], "one fleet file and one host"),
        (["absent.yaml", "cmp-001"], "cannot be read"),
    ],
)
def test_bad_arguments_exit_with_2(arguments, cause):
    result = explain(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
