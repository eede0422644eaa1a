"""`maintain`, `drain`, `evacuate` and `status` on sets of hosts, against Nova's real scheduler."""

import json
import random
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing

import pytest

from lab.environment import CHECKOUT
from lab.waiting import wait_until
from tests.fleets import host
from tests.lab.stack import kill

REBOOT = str(CHECKOUT / "lab/reboot.sh")
# The fake driver's hosts have 4,000 vCPUs and about 800,000 MiB.
SIZES = {"small": 28_000, "medium": 56_000, "large": 84_000}


class Site:
    def __init__(self, stack):
        self.stack, self.compute = stack, stack.live.cloud.compute
        stack.init().provide_hosts(record_only=False).up()
        flavors = {name: {"vcpus": 1, "ram": size} for name, size in SIZES.items()}
        self.flavors = {
            name: self.compute.create_flavor(name=f"{stack.name}-{name}", disk=1, **size).id
            for name, size in (flavors | {"wide": {"vcpus": 990, "ram": 512}}).items()
        }

    def boot(self, on, flavor="small", count=1, group=None):
        server = {"name": "guest", "imageRef": self.stack.lab.image_id, "networks": "none"}
        server |= {"flavorRef": self.flavors[flavor], "host": on, "min_count": count}
        body = {"server": server, **({"os:scheduler_hints": {"group": group}} if group else {})}
        answer = self.compute.post("/servers", json=body, microversion="2.74")
        assert answer.ok, answer.text
        wait_until(lambda: not self.servers(status="BUILD"), "the servers to be built", 300)
        return answer.json()["server"]["id"]

    def group(self, policy):
        body = {"server_group": {"name": policy, "policy": policy}}
        made = self.compute.post("/os-server-groups", json=body, microversion="2.64")
        return made.json()["server_group"]["id"]

    def servers(self, **query):
        listed = self.compute.get("/servers/detail", params=query, microversion="2.74").json()
        ours = (
            s for s in listed["servers"] if s["flavor"]["original_name"].startswith(self.stack.name)
        )
        return {server["id"]: server for server in ours}

    def places(self):
        return {key: server["OS-EXT-SRV-ATTR:host"] for key, server in self.servers().items()}

    def migrations(self):
        listed = self.compute.get("/os-migrations", microversion="2.59").json()["migrations"]
        ours = (move for move in listed if move["source_compute"].startswith(self.stack.name))
        return [
            (m["instance_uuid"], m["source_compute"], m["dest_compute"], m["status"]) for m in ours
        ]

    def disabled(self):
        services = self.compute.services(binary="nova-compute")
        return sorted(
            s.host
            for s in services
            if s.status == "disabled" and s.host in self.stack.data["hosts"]
        )

    def boot_ids(self):
        nodes = self.stack.live.named("nodes")
        return {
            name: nodes[name]["status"]["nodeInfo"]["bootID"] for name in self.stack.data["hosts"]
        }

    def start(self, command, *arguments, **options):
        words = [sys.executable, "-m", "novapool", command, self.stack.fleet_file, "--no-exec"]
        return subprocess.Popen(
            [*words, *arguments],
            env=self.stack.environment,
            text=True,
            start_new_session=True,
            **options,
        )

    def run(self, command, *arguments, code=0):
        process = self.start(
            command, *arguments, "--json", stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        try:
            output, self.said = process.communicate(timeout=3000)
        finally:
            kill(process)
        assert process.returncode == code, output + self.said
        found = json.loads(output)
        return found | {"rules": {each["rule"]: each for each in found.get("findings", ())}}

    def set_alive(self, name, alive):
        self.stack.lab.set_node_ready(name, alive)
        (service,) = self.compute.services(host=name, binary="nova-compute")
        body = {"forced_down": not alive}
        assert self.compute.put(f"/os-services/{service.id}", json=body, microversion="2.53").ok


def moves(found):
    return [
        (m["server"], m["source"], m["destination"]) for w in found["waves"] for m in w["moves"]
    ]


@pytest.fixture(scope="module")
def small(new_stack):
    """Two hosts that send guests only to each other, two of another CPU, and a zone of two."""
    hosts = {f"cam-{n}": host("cascadelake", rack="r1", room="cam-a") for n in (1, 2)}
    hosts |= {f"cam-{n}": host(rack="r2", room="cam-a") for n in (3, 4)}
    hosts |= {f"cam-{n}": host(rack="r3", room="cam-b") for n in (5, 6)}
    return Site(new_stack("cam").declare(hosts, zones={"by": "label", "label": "room"}))


@pytest.fixture
def site(small):
    yield small
    for server in small.servers():
        small.compute.delete_server(server)
    wait_until(lambda: not small.servers(), "the servers to go", 120)


def test_a_rack_is_refused_before_anything_moves(site):
    site.boot("cam-1"), site.boot("cam-2")
    before = site.migrations()

    assert site.run("drain", "--host", "cam-1", "--dry-run")["moves"]
    refused = site.run("drain", "--match", "rack=r1", code=1)

    assert "lacks mpx" in refused["rules"]["no-destination"]["message"]
    assert (len(refused["stuck"]), site.migrations(), site.disabled()) == (2, before, [])


def test_a_dry_run_refuses_exactly_what_nova_would(site):
    site.boot("cam-4", "wide", count=4)
    apart, tied = site.group("anti-affinity"), site.group("affinity")
    site.boot("cam-4", group=apart)
    stuck = [site.boot("cam-3", "wide"), *(site.boot("cam-3", group=g) for g in (apart, tied))]
    free = site.boot("cam-3")

    found = site.run("drain", "--host", "cam-3", "--dry-run", code=1)

    reasons = {each["server"]: each["reason"] for each in found["stuck"]}
    assert reasons.keys() == set(stuck)
    for server, words in zip(
        stuck, ("free VCPU", "anti-affinity", "an affinity group"), strict=True
    ):
        assert words in reasons[server]
        assert site.stack.live.live_migrate(site.compute.get_server(server), "cam-4")[0] == "error"
    site.run("drain", "--host", "cam-3", *(f"--leave={server}" for server in stuck))
    assert site.places()[free] == "cam-4"
    site.run("drain", "--match", "rack=r2", "--undo")
    assert site.disabled() == []


def test_a_draining_rollout_makes_the_moves_of_its_dry_run(site):
    site.boot("cam-2", count=2), site.boot("cam-3", count=2), site.boot("cam-4")
    site.stack.live.kubectl("set", "image", "daemonset/cam-libvirt", "libvirt=libvirt:next")
    arguments = "--zone", "cam-a", "--drain", "--per-zone", "50%"

    planned, done = site.run("rollout", *arguments, "--dry-run"), site.run("rollout", *arguments)

    assert (done["waves"], done["moves"]) == (planned["waves"], planned["moves"])
    assert planned["gib"] > len(planned["moves"]) * SIZES["small"] / 1024 > 0


def test_a_dead_zone_is_an_error_and_a_dead_hosts_guest_is_evacuated(site):
    server = site.boot("cam-5")
    site.set_alive("cam-5", False), site.set_alive("cam-6", False)
    found = site.run("status", code=1)
    assert "zone cam-b is down, with 1 guest" in found["rules"]["zone-dead"]["message"]
    assert site.run("status", "--zone", "cam-a")["dead"] == []

    site.set_alive("cam-6", True)
    site.stack.lab.remove_node("cam-5")
    assert site.run("status", code=1)["rules"]["host-dead"]["hosts"] == ["cam-5"]
    unconfirmed = site.start("evacuate", "--host", "cam-5", stdin=subprocess.DEVNULL)
    assert unconfirmed.wait() == 2
    assert "disk-lost" in site.run("evacuate", "--host", "cam-5", "--fenced", code=1)["rules"]
    assert site.places() == {server: "cam-5"}

    site.run("evacuate", "--host", "cam-5", "--fenced", "--rebuild", server)
    assert (site.places(), site.servers()[server]["status"]) == ({server: "cam-6"}, "ACTIVE")
    site.stack.lab.add_nodes(["cam-5"])
    site.run("drain", "--host", "cam-5", "--undo")


def test_a_campaign_follows_its_snapshots_plan_and_stops_at_a_lost_flag(site, tmp_path):
    site.boot("cam-1", count=2), site.boot("cam-2"), site.boot("cam-3")
    saved, chosen = tmp_path / "snapshot.json", ("--zone", "cam-a", "--per-zone", "50%")
    assert site.start("snapshot", "--output", saved).wait() == 0
    planned = site.run("maintain", *chosen, "--dry-run", "--snapshot", saved)

    done = site.run("maintain", *chosen, "--run", REBOOT)
    assert (moves(done), site.disabled()) == (moves(planned), [])

    def report_flags(*beyond_the_model):
        """libvirt names no model that has a flag which the host lacks."""
        with (
            closing(sqlite3.connect(site.stack.lab.directory / "openstack/cell1.db", 30)) as cell,
            cell,
        ):
            cell.execute(
                "UPDATE compute_nodes SET cpu_info = json_set(cpu_info, '$.features', json(?))"
                " WHERE host = 'cam-1'",
                [json.dumps(beyond_the_model)],
            )

    report_flags("aes", "rdtscp")
    waiting = site.start(
        "maintain", "--match", "rack=r1", "--json", stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    try:
        for line in waiting.stderr:
            if line.endswith("reboot it now\n"):
                name = line.partition(":")[0]
                if name == "cam-1":
                    report_flags("rdtscp")
                subprocess.run(
                    [REBOOT], env=site.stack.environment | {"NOVAPOOL_NODE": name}, check=True
                )
        (lost, _) = json.loads(waiting.stdout.read())["findings"]
    finally:
        kill(waiting)
    assert (lost["rule"], lost["missing"], site.disabled()) == (
        "host-lost-flag",
        ["aes"],
        ["cam-1"],
    )


@pytest.mark.slow
def test_thirty_hosts_make_exactly_the_moves_of_the_dry_run_and_finish_after_a_kill(new_stack):
    cpus, chance = ("broadwell", "skylake", "rome"), random.Random(0)
    hosts = {f"big-{number:02}": host(cpus[number % 3]) for number in range(30)}
    site = Site(new_stack("big").declare(hosts))
    groups = [site.group("anti-affinity") for _ in range(10)]
    for number, name in enumerate(hosts):
        site.boot(name, "medium", group=groups[number % 10])
        for flavor, count in Counter(chance.choices(list(SIZES), k=9)).items():
            site.boot(name, flavor, count)
    assert Counter(server["status"] for server in site.servers().values()) == {"ACTIVE": 300}
    arguments, boots = ("--all", "--per-zone", "20%", "--run", REBOOT), site.boot_ids()

    planned = site.run("maintain", *arguments, "--dry-run")
    done = site.run("maintain", *arguments)

    assert moves(done) == moves(planned)
    assert Counter(site.migrations()) == Counter((*move, "completed") for move in moves(planned))
    assert "planning again" not in site.said
    print(len(planned["waves"]), "waves,", len(moves(planned)), "moves")

    rebooted, made = site.boot_ids(), len(site.migrations())
    assert not boots.items() & rebooted.items()
    second = site.start("maintain", *arguments)
    try:
        wait_until(lambda: len(site.migrations()) > made + 150, "half of the moves", 1500)
    finally:
        kill(second)
    second.wait()
    assert site.disabled()
    assert len(site.run("maintain", *arguments)["done"]) == 30
    assert "going on with the campaign" in site.said
    assert (site.disabled(), site.boot_ids().items() & rebooted.items()) == ([], set())
    assert Counter(server["status"] for server in site.servers().values()) == {"ACTIVE": 300}
