import json

import pytest

from tests.cli.run import novapool
from tests.fleets import CPUS, ROOT

FLEET = f"""\
version: 1
openstack_release: epoxy
defaults:
  live_migration_interface: eth1
pools:
  epyc:
    match: {{processor: amd-epyc}}
    vcpu_type: EPYC-Rome
    cpu_extra_flags: [-xsaves]
zones: {{by: cpu}}
hosts:
  cmp-001:
    labels: {{processor: amd-epyc}}
    cpu: [{CPUS}/rome.capabilities.xml, {CPUS}/rome.domcapabilities.xml]
"""


def check(tmp_path, text, *options):
    (tmp_path / "fleet.yaml").write_text(text)
    return novapool("check", tmp_path / "fleet.yaml", *options)


def test_json_places_each_host(tmp_path):
    done = check(tmp_path, FLEET, "--json")
    placed = json.loads(done.stdout)["hosts"]["cmp-001"]
    assert (done.exit_code, placed["pool"], placed["zone"]) == (0, "epyc", "amd-23-49-0")
    assert placed["aggregates"] == [
        "novapool-cpu-amd-23-49-0",
        "novapool-pool-epyc",
        "novapool-zone-amd-23-49-0",
    ]


def test_the_hosts_that_match_no_pool_are_named(tmp_path):
    assert "match no pool" not in check(tmp_path, FLEET).stdout
    assert "match no pool: cmp-002\n" in check(tmp_path, FLEET + "  cmp-002: {}\n").stdout


def test_an_error_exits_1_with_its_line_hosts_and_flags(tmp_path):
    broken = FLEET.replace("[-xsaves]", "[avx512f]")
    done = check(tmp_path, broken, "--json")
    found = json.loads(done.stdout)["findings"][0]
    assert done.exit_code == 1
    assert [found[key] for key in ("rule", "severity", "hosts", "missing", "line")] == [
        "cpu-startup",
        "error",
        ["cmp-001"],
        ["avx512f"],
        8,
    ]
    assert "fleet.yaml:8: error [cpu-startup]" in check(tmp_path, broken).stdout


def test_invalid_input_exits_2_with_its_line(tmp_path):
    done = check(tmp_path, FLEET.replace("vcpu_type", "vcpu_typ"))
    assert done.exit_code == 2
    assert (
        "fleet.yaml:8: pools.epyc.vcpu_typ: unknown key; did you mean 'vcpu_type'?" in done.stderr
    )


@pytest.mark.parametrize("stack", ["dev", "staging", "prod"])
def test_the_shipped_stacks_have_no_errors(stack):
    done = novapool("check", ROOT / "stacks" / stack / "fleet.yaml")
    assert (done.exit_code, done.stderr) == (0, "")
    assert "0 errors" in done.stdout


def test_annotations_name_the_line_within_the_repository(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path))
    folder = tmp_path / "a,b:c%"
    folder.mkdir()
    done = check(folder, FLEET.replace("[-xsaves]", "[avx512f]"), "--github")
    (error,) = (line for line in done.stdout.splitlines() if line.startswith("::error"))
    assert done.exit_code == 1
    assert error.startswith(
        "::error file=a%2Cb%3Ac%25/fleet.yaml,line=8,title=novapool%3A cpu-startup::"
    )
    assert "%0A  hosts: cmp-001 (Rome)%0A  remedy: " in error


def test_a_waivers_reason_cannot_start_a_workflow_command(tmp_path):
    reason = json.dumps("100%0A\n::stop-commands::x\r::add-mask::y")
    waiver = f"{{rule: cpu-startup, hosts: [cmp-001], reason: {reason}, expires: 2999-01-01}}"
    text = FLEET.replace("[-xsaves]", "[avx512f]") + f"waivers: [{waiver}]\n"
    lines = check(tmp_path, text, "--github").stdout.splitlines()
    (line,) = (each for each in lines if "stop-commands" in each or "add-mask" in each)
    assert line.startswith("::notice ")
    assert r"100%250A%0A::stop-commands::x\r::add-mask::y" in line


def test_invalid_input_is_annotated_too(tmp_path):
    done = check(tmp_path, FLEET.replace("vcpu_type", "vcpu_typ"), "--github")
    assert done.exit_code == 2
    assert "fleet.yaml,line=8,title=novapool%3A invalid input::" in done.stdout
