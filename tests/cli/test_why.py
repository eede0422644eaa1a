import json
import random

import pytest
import yaml

from tests.cli.run import novapool
from tests.cpu import recorded
from tests.fleets import ROOT, fleet_data, host

PROD = ROOT / "stacks/prod/fleet.yaml"


def written(folder, hosts, defaults=None, **keys):
    (folder / "fleet.yaml").write_text(yaml.safe_dump(fleet_data(hosts, defaults, **keys)))
    return folder / "fleet.yaml"


def test_a_clear_path_is_not_called_safe():
    done = novapool("why", PROD, "prd-01", "prd-03")
    assert done.exit_code == 0
    assert done.stdout.startswith("prd-01 -> prd-03: clear (no known blocker)\n")


def test_a_blocked_path_names_the_flags():
    done = novapool("why", PROD, "prd-03", "prd-01", "--json")
    answer = json.loads(done.stdout)
    assert (done.exit_code, answer["verdict"]) == (1, "blocked")
    assert [each["kind"] for each in answer["blockers"]] == ["cpu"]
    assert "avx512f" in answer["blockers"][0]["missing"]


def test_an_unknown_path_has_no_blocker_and_names_a_command(tmp_path):
    done = novapool("why", written(tmp_path, {"a": host(), "b": host(None)}), "a", "b", "--json")
    answer = json.loads(done.stdout)
    assert (done.exit_code, answer["verdict"], answer["blockers"]) == (1, "unknown", [])
    assert answer["unknowns"][0]["command"].startswith("virsh domcapabilities")


def test_every_other_host_is_listed_once_with_its_cause():
    done = novapool("why", PROD, "prd-03", "--json")
    causes = json.loads(done.stdout)["destinations"]
    assert (done.exit_code, causes[0]["verdict"], causes[0]["hosts"]) == (0, "clear", ["prd-05"])
    listed = sorted(name for cause in causes for name in cause["hosts"])
    assert listed == [f"prd-{number:02}" for number in range(1, 17) if number != 3]
    assert "1 clear, 0 unknown, 14 blocked" in novapool("why", PROD, "prd-03").stdout


def test_a_host_with_nowhere_to_go_exits_with_1(tmp_path):
    assert novapool("why", written(tmp_path, {"a": host()}), "a").exit_code == 1


def test_it_answers_although_the_fleet_has_errors(tmp_path):
    hosts = {"a": host(), "b": host(), "c": host("broadwell")}
    fleet = written(tmp_path, hosts, {"vcpu_type": "Cascadelake-Server-noTSX"})
    assert novapool("check", fleet).exit_code == 1
    assert novapool("why", fleet, "a", "b").exit_code == 0


@pytest.mark.parametrize("hosts", [["prd01"], ["prd-02", "prd01"]])
def test_an_unknown_host_gets_a_suggestion(hosts):
    done = novapool("why", PROD, *hosts)
    assert done.exit_code == 2
    assert "did you mean 'prd-01'?" in done.stderr


def recorded_host(name, *folders):
    best = f"domcapabilities-replayed/{name}.xml"
    if not (recorded.CPUS / best).exists():
        best = f"hypervisor-cpu/{name}.xml"
    return {"cpu": [str(recorded.CPUS / f) for f in (best, *(f"{d}/{name}.xml" for d in folders))]}


@recorded.needs_recordings
def test_check_agrees_with_novas_recorded_start_ups(tmp_path):
    by_setting = {}
    for case in recorded.expected()["nova_startup"]:
        if case["cpu_mode"] == "custom" and case["cpu_models"]:
            by_setting.setdefault(recorded.setting(case), []).append(case)
    assert by_setting
    for guest, cases in by_setting.items():
        hosts = {case["host"]: recorded_host(case["host"]) for case in cases}
        settings = {"vcpu_type": list(guest.models), "cpu_extra_flags": list(guest.extra_flags)}
        findings = json.loads(
            novapool("check", written(tmp_path, hosts, settings), "--json").stdout
        )
        lacked = [
            (name, each["missing"])
            for each in findings["findings"]
            if each["rule"] == "cpu-startup"
            for name in each["hosts"]
        ]
        wanted = [(case["host"], case.get("missing", [])) for case in cases if not case["starts"]]
        assert sorted(lacked) == sorted(wanted), guest


@recorded.needs_recordings
def test_why_agrees_with_the_recorded_migrations(tmp_path):
    for case in random.Random(0).sample(recorded.expected()["host_model_migration"], 100):
        hosts = {end: recorded_host(case[end], "host-cpu") for end in ("source", "destination")}
        fleet = written(tmp_path, hosts, {"skip_cpu_compare_on_dest": False})
        answer = json.loads(novapool("why", fleet, "source", "destination", "--json").stdout)
        lacked = {each["kind"]: each["missing"] for each in answer["blockers"]}
        answers = {"cpu": case["guest_fits"], "nova-precheck": case["nova_precheck"]}
        wanted = {kind: each.get("missing", []) for kind, each in answers.items() if not each["ok"]}
        assert lacked == wanted, case
        assert answer["verdict"] == ("blocked" if wanted else "clear")
