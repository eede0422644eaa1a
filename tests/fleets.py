"""Small fleets for tests, built on the example CPUs."""

import datetime
from pathlib import Path

from novapool.fleet import fleet_from_data
from novapool.plan import build_plan
from novapool.rules import check

ROOT = Path(__file__).parents[1]
CPUS = ROOT / "stacks" / "cpus"
TODAY = datetime.date(2027, 1, 15)
CONTROL_PLANE = {
    "message_bus": {"hosts": ["rabbitmq.example.net"]},
    "keystone": {"auth_url": "https://keystone.example.net/v3"},
}
SECRETS = {"message_bus_password": "bus-Ym3-secret", "keystone_password": "keystone-Qw7-secret"}
# What each shipped stack needs beside its own settings file.
STACK_SECRETS = {
    "dev": {},
    "staging": SECRETS,
    "prod": SECRETS
    | {"neutron_password": "n", "ceph_key": "AQAxxxx=", "cinder_ceph_key": "AQAyyyy="},
}


def host(cpu="icelake", formats=("capabilities", "domcapabilities"), **labels):
    facts = {"labels": labels}
    if cpu:
        facts["cpu"] = [str(CPUS / f"{cpu}.{each}.xml") for each in formats]
    return facts


def fleet_data(hosts, defaults=None, **keys):
    return {
        "version": 1,
        "openstack_release": "2025.1",
        "defaults": {"live_migration_interface": "eth1", **(defaults or {})},
        "hosts": hosts,
        **keys,
    }


def plan_of(hosts, defaults=None, **keys):
    return build_plan(fleet_from_data(fleet_data(hosts, defaults, **keys)))


def findings_of(plan, rule):
    return [finding for finding in check(plan, TODAY) if finding.rule == rule]
