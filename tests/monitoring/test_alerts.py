"""The shipped alert rules, through promtool, on the samples that `status` really writes."""

import subprocess
from dataclasses import replace

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from lab.tools.prometheus import promtool
from novapool.report.metrics import write_metrics
from tests.cloud.site import DOMAIN, Cloud
from tests.fleets import ROOT
from tests.schedule.test_routes import guest

pytestmark = pytest.mark.lab

RULES = ROOT / "monitoring" / "alerts.yaml"
ALERTS = {rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]}
DAY, STEP, STEPS = 86400, 240, 9 * 360


def die(cloud, *hosts):
    cloud.services |= {name: replace(cloud.services[name], up=False) for name in hosts}


CASES = {
    "well": (lambda cloud: None, set()),
    "an empty host dies": (lambda cloud: die(cloud, "b"), {"HostUndrainable"}),
    "a host dies": (lambda cloud: die(cloud, "a"), {"HostDead"}),
    "a zone dies": (lambda cloud: die(cloud, "a", "b"), {"HostDead", "ZoneDead"}),
    "disabled": (lambda cloud: cloud.disable(cloud.services["a"], "fan"), {"HostLeftDisabled"}),
    "old guest": (lambda cloud: setattr(cloud, "domain", guest("Penryn")), {"OldGuestsRemain"}),
    "patched": (lambda cloud: setattr(cloud, "kernel", "6.8.0-99"), {"FactsStale"}),
    "certificate": (lambda cloud: cloud.certificates.update(a=12 * DAY), {"CertificateEnds"}),
    "unread": (lambda cloud: cloud.silent.add("b"), {"HostUnread", "HostUndrainable"}),
    "silent": (lambda cloud: None, {"StatusSilent"}),
}


def run(*arguments, **options):
    done = subprocess.run([promtool(), *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_alert_has_a_case():
    assert {f"Novapool{name}" for _, names in CASES.values() for name in names} == ALERTS


@pytest.mark.parametrize("case", CASES)
def test_exactly_these_alerts_fire_after_nine_days(case, tmp_path):
    change, firing = CASES[case]
    cloud = Cloud()
    cloud.domain, cloud.certificates = DOMAIN, dict.fromkeys("ab", 90 * DAY)
    change(cloud)
    write_metrics(tmp_path / "novapool.prom", cloud.status(None))
    text = (tmp_path / "novapool.prom").read_text()
    run("check", "metrics", input=text)

    series = []
    for sample in (s for family in text_string_to_metric_families(text) for s in family.samples):
        labels = ",".join(f'{key}="{value}"' for key, value in sample.labels.items())
        is_clock = sample.name == "novapool_status_timestamp_seconds"
        values = f"0+{STEP * (case != 'silent')}" if is_clock else f"{sample.value:.0f}+0"
        series.append({"series": f"{sample.name}{{{labels}}}", "values": f"{values}x{STEPS}"})
    expected = [{"labels": f'{{alertname="Novapool{name}"}}', "value": 1} for name in firing]
    query = 'group by (alertname) (ALERTS{alertstate="firing"})'
    asked = [{"expr": query, "eval_time": f"{STEP * STEPS}s", "exp_samples": expected}]
    test = {"interval": f"{STEP}s", "input_series": series, "promql_expr_test": asked}
    suite = {"rule_files": [str(RULES)], "evaluation_interval": "1h", "tests": [test]}
    (tmp_path / "test.yaml").write_text(yaml.dump(suite))
    run("test", "rules", tmp_path / "test.yaml")
