"""Every rendered nova.conf, with the fragments that the pod adds, loads in Nova's own registry."""

import dataclasses
import json
import os
import random
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from lab.tools import openstack_python, zed_python
from novapool.fleet import load_fleet
from novapool.fleet.releases import RELEASES
from novapool.node import address, layout
from novapool.node.pod import Pod
from novapool.plan import Plan, build_plan
from novapool.render import render_node, render_pool
from tests.node.api import serve_node
from tests.node.sandbox import Sandbox
from tests.render.fleets import EVERYTHING, SMALL, plan_of

STACKS = sorted((Path(__file__).parents[2] / "stacks").glob("*/fleet.yaml"))
NASTY = [
    "pa$word",
    "${host}$$",
    "\\$x\\",
    '"quoted"',
    "'quoted'",
    '"a" "b',
    " #spaces; ",
    "@:,%41?&=+[]",
    "naïve\u2028\x85\u00a0",
]

NOVAS = {"zed": zed_python, RELEASES[-1].name: openstack_python}
NEWEST = RELEASES[-1].name

Prepare = Callable[..., Sandbox]


@pytest.fixture
def prepare(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Prepare]:
    """Makes a pool's pod write its fragments, on a node with the given address."""

    def prepare(plan: Plan, pool: str, password: str = "pa$s'#", ip: str = "192.0.2.7") -> Sandbox:
        root = tmp_path / str(len(list(tmp_path.iterdir())))
        root.mkdir()
        box, workload = Sandbox(root, cleanup), render_pool(plan, pool)
        box.install(workload)
        monkeypatch.setenv("NODE_IP", ip)
        monkeypatch.setattr(address, "_resolve", lambda *_: ip)
        for step in json.loads(box.read(layout.STEPS))["prepare"]:
            if step.pop("step") == "address":
                address.run(Pod(root), **step)
        host = list(plan.hosts.values())[-1]
        serve_node(box, render_node(plan, host))
        box.environment["NODE_NAME"] = host.node
        if secret := workload.secret:
            for name, text in secret.fill(dict.fromkeys(secret.needs, password)).items():
                box.write(f"{layout.SECRET}/{name}", text)
        box.keep_steps("identity", "provider", "credentials")
        box.succeeds(box.phase("prepare", patience=0.1))
        box.succeeds(box.phase("start"))
        return box

    with ExitStack() as cleanup:
        yield prepare


def ask_nova(action: str, boxes: list[Sandbox], release: str = NEWEST) -> list[Any]:
    """Each pod's answer from the real Nova of one of the releases in NOVAS."""
    paths = {
        "file": layout.NOVA_CONF,
        "folder": layout.FRAGMENTS,
        "providers": layout.PROVIDERS,
        "work": layout.WORK,
    }
    result = subprocess.run(
        [NOVAS[release](), "-I", Path(__file__).with_name("nova_reader.py"), action],
        input=json.dumps([{key: str(box.path(p)) for key, p in paths.items()} for box in boxes]),
        env={"PATH": os.defpath, "LANG": "C.UTF-8"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stderr
    answers: list[Any] = json.loads(result.stdout)
    return answers


def on_release(plan: Plan, release: str) -> Plan:
    spec = plan.fleet.spec.model_copy(update={"openstack_release": release})
    return build_plan(dataclasses.replace(plan.fleet, spec=spec))


@pytest.mark.parametrize("release", NOVAS)
def test_every_pool_loads(prepare: Prepare, release: str) -> None:
    assert STACKS
    plans = [build_plan(load_fleet(path)) for path in STACKS]
    plans += [plan_of(EVERYTHING), plan_of(SMALL, {"libvirt/transport": "tcp-unauthenticated"})]
    plans = [on_release(plan, release) for plan in plans]
    pools = [(plan, pool) for plan in plans for pool in plan.pools.values()]
    answers = ask_nova("read", [prepare(plan, pool.name) for plan, pool in pools], release)
    for (plan, pool), answer in zip(pools, answers, strict=True):
        assert answer["problems"] == [], (plan.fleet.name, pool.name)
        assert answer["values"]["libvirt.cpu_mode"] == pool.guest.mode
        assert answer["values"].get("libvirt.cpu_models", []) == list(pool.guest.models)
        assert answer["traits"][0] == pool.trait


def test_text_from_the_fleet_file_and_the_node_reads_back(prepare: Prepare) -> None:
    (answer,) = ask_nova("read", [prepare(plan_of(EVERYTHING), "ceph", ip="2001:db8::7")])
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


def test_passwords_read_back_exactly(prepare: Prepare) -> None:
    chance = random.Random(0)
    passwords = NASTY + ["".join(chance.choices("$\\{}\"' #a", k=40)) for _ in range(5)]
    plan = plan_of(EVERYTHING)
    answers = ask_nova("read", [prepare(plan, "default", password) for password in passwords])
    for password, answer in zip(passwords, answers, strict=True):
        for section in ("placement", "neutron", "cinder", "service_user"):
            assert answer["values"][f"{section}.password"] == password
        assert answer["bus"] == [
            ["no:va@$x", password, host, port, "cell/1 #a"]
            for host, port in (("bus-1", 5671), ("bus-2", 5999), ("2001:db8::5", 5671))
        ]


def test_the_check_can_fail(prepare: Prepare) -> None:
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
    found = [answer["problems"] for answer in ask_nova("read", boxes)]
    assert found == [[problem] for problem in mistakes.values()]


def test_zed_lacks_what_came_later(prepare: Prepare) -> None:
    (answer,) = ask_nova("read", [prepare(plan_of(SMALL), "default")], "zed")
    assert answer["problems"] == ["libvirt.migration_inbound_addr: NoSuchOptError"]


@pytest.mark.parametrize("release", NOVAS)
def test_nova_answers_the_probes_ping(prepare: Prepare, release: str) -> None:
    box = prepare(plan_of(SMALL), "default")
    box.write(f"{layout.FRAGMENTS}/bus.conf", "[DEFAULT]\ntransport_url = fake://\n")
    assert ask_nova("ping", [box], release) == [True]
