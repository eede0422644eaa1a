"""Every rendered nova.conf, with the fragments that the pod adds, loads in Nova's own registry."""

import dataclasses
import random

import pytest

from novapool.fleet import load_fleet
from novapool.node import layout
from novapool.plan import Plan, build_plan
from tests.fleets import ROOT
from tests.lab.novas import NASTY, NOVAS
from tests.render.fleets import EVERYTHING, SMALL, plan_of

STACKS = sorted(ROOT.glob("stacks/*/fleet.yaml"))


def on_release(plan: Plan, release: str) -> Plan:
    spec = plan.fleet.spec.model_copy(update={"openstack_release": release})
    return build_plan(dataclasses.replace(plan.fleet, spec=spec))


@pytest.mark.parametrize("release", NOVAS)
def test_every_pool_loads(prepare, novas, release):
    assert STACKS
    plans = [build_plan(load_fleet(path)) for path in STACKS]
    plans += [plan_of(EVERYTHING), plan_of(SMALL, {"libvirt/transport": "tcp-unauthenticated"})]
    plans = [on_release(plan, release) for plan in plans]
    pools = [(plan, pool) for plan in plans for pool in plan.pools.values()]
    answers = novas.ask("read", [prepare(plan, pool.name) for plan, pool in pools], release)
    for (plan, pool), answer in zip(pools, answers, strict=True):
        assert answer["problems"] == [], (plan.fleet.name, pool.name)
        assert answer["values"]["libvirt.cpu_mode"] == pool.guest.mode
        assert answer["values"].get("libvirt.cpu_models", []) == list(pool.guest.models)
        assert answer["traits"][0] == pool.trait


def test_text_from_the_fleet_file_and_the_node_reads_back(prepare, novas):
    (answer,) = novas.ask("read", [prepare(plan_of(EVERYTHING), "ceph", ip="2001:db8::7")])
    values = answer["values"]
    assert values["placement.username"] == '"$nova"'
    assert values["placement.project_name"] == " service "
    assert values["placement.user_domain_name"] == "Défaut"
    assert values["placement.endpoint_override"] == "https://placement.example/$v"
    assert values["glance.region_name"] == "one ${two}"
    cinder = values["cinder.endpoint_template"] % {"project_id": "p"}
    assert cinder == "https://cinder.example/a%20b/v3/p"
    assert values["DEFAULT.host"] == "cmp-2.example.net"
    assert values["libvirt.live_migration_inbound_addr"] == "2001:db8::7"


def test_passwords_read_back_exactly(prepare, novas):
    chance = random.Random(0)
    passwords = NASTY + ["".join(chance.choices("$\\{}\"' #a", k=40)) for _ in range(5)]
    plan = plan_of(EVERYTHING)
    answers = novas.ask("read", [prepare(plan, "default", password) for password in passwords])
    for password, answer in zip(passwords, answers, strict=True):
        for section in ("placement", "neutron", "cinder", "service_user"):
            assert answer["values"][f"{section}.password"] == password
        assert answer["bus"] == [
            ["no:va@$x", password, host, port, "cell/1 #a"]
            for host, port in (("bus-1", 5671), ("bus-2", 5999), ("2001:db8::5", 5671))
        ]


def test_the_check_can_fail(prepare, novas):
    mistakes = {
        "[libvirt]\ncpu_modle = x": "libvirt.cpu_modle: NoSuchOptError",
        "[libvert]\ncpu_mode = none": "libvert.cpu_mode: NoSuchGroupError",
        "[libvirt]\ndisk_prefix = $nope": "libvirt.disk_prefix: NoSuchOptError",
        "[libvirt]\nvolume_clear = maybe": "libvirt.volume_clear: ConfigFileValueError",
        "[libvirt]\nlive_migration_uri = x": "libvirt.live_migration_uri: deprecated",
        "[libvirt]\ncpu_model = Nehalem": "libvirt.cpu_model: NoSuchOptError",
        "[libvirt]\nvirt_type = qemu": "libvirt.virt_type: set twice",
    }
    boxes = [prepare(plan_of(SMALL), "default") for _ in mistakes]
    for box, text in zip(boxes, mistakes, strict=True):
        box.write(f"{layout.FRAGMENTS}/mistake.conf", f"{text}\n")
    found = [answer["problems"] for answer in novas.ask("read", boxes)]
    assert found == [[problem] for problem in mistakes.values()]


def test_zed_lacks_what_came_later(prepare, novas):
    (answer,) = novas.ask("read", [prepare(plan_of(SMALL), "default")], "zed")
    assert answer["problems"] == ["libvirt.migration_inbound_addr: NoSuchOptError"]


@pytest.mark.parametrize("release", NOVAS)
def test_nova_answers_the_probes_ping(prepare, novas, release):
    box = prepare(plan_of(SMALL), "default")
    box.write(f"{layout.FRAGMENTS}/bus.conf", "[DEFAULT]\ntransport_url = fake://\n")
    assert novas.ask("ping", [box], release) == [True]
