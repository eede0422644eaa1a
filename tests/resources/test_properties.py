"""Random edits, kills and outages against `up`, with design.md's invariants held at every step."""

import copy
import itertools
import random

import pytest

from novapool.cloud.connections import CloudError
from novapool.fleet import load_fleet
from novapool.plan import build_plan
from tests.fleets import host

BAD = "localhost/never-ready:1"
ROOMS = {"one": 1, "two": 2}
"""The budget of each zone."""


def tune(stack, fleet, chance):
    settings = chance.choice([fleet["defaults"], *fleet["pools"].values()])
    settings["nova_conf"] = {"DEFAULT": {"rpc_response_timeout": chance.randrange(60, 999)}}


def spoil(stack, fleet, chance):
    chance.choice([fleet["defaults"], *fleet["pools"].values()])["nova_compute_image"] = BAD


def move(stack, fleet, chance):
    for name in chance.sample(sorted(fleet["hosts"]), 4):
        fleet["hosts"][name]["labels"]["pool"] = chance.choice("abc")


def toggle_pool(stack, fleet, chance):
    if not fleet["pools"].pop("c", None):
        fleet["pools"]["c"] = {"match": {"pool": "c"}}


def toggle_host(stack, fleet, chance):
    if not fleet["hosts"].pop("spare", None):
        fleet["hosts"]["spare"] = host(pool="a", room="two")


def rotate(stack, fleet, chance):
    stack.secrets["keystone_password"] = f"secret-{chance.random()}"


class Watch:
    """Sees each pod end, and makes the APIs fail for a stretch of calls."""

    def __init__(self, stack):
        self.stack, self.faults, self.restarts = stack, [], 0
        self.fail(())
        stack.cluster.on_pod_end = self.pod_ends
        stack.cluster.before_call = stack.nova.before_call = self.call

    def fail(self, calls):
        self.calls, self.failing = itertools.count(), calls

    def call(self, *_):
        if next(self.calls) in self.failing:
            raise CloudError("the API is away")

    def pod_ends(self, daemon_set, node):
        nova, hosts = self.stack.nova, self.stack.data["hosts"]
        if node == "spare":
            return
        self.restarts += 1
        room = hosts[node]["labels"]["room"]
        out = [n for n in [*nova.disabled] if n != "spare" and hosts[n]["labels"]["room"] == room]
        for fault, words in (
            (daemon_set == "f-libvirt", "libvirt restarts"),
            (node in nova.migrations, "it restarts during a migration"),
            (node not in nova.disabled, "the scheduler can still choose it"),
            (len(out) > ROOMS[room], f"{out} are out at once"),
        ):
            self.faults += [f"{node}: {words}"] if fault else []

    def assert_safe(self):
        cluster = self.stack.cluster
        pods = cluster.pods_now()
        computes = [node for name, node in pods if name != "f-libvirt"]
        broken = {n for (_, n), pod in pods.items() if pod["status"].get("phase") != "Running"}
        assert self.faults == []
        assert len(computes) == len(set(computes)), "a host has two nova-computes"
        assert set(computes) >= self.stack.data["hosts"].keys() - {"spare"}
        assert len(broken - {"spare"}) <= 1, "a bad value has gone past its canary"
        for pod in pods.values():
            mounted = (v["secret"]["secretName"] for v in pod["spec"]["volumes"] if "secret" in v)
            assert all(("Secret", name) in cluster.objects for name in mounted)

    def assert_converged(self):
        stack, plan = self.stack, build_plan(load_fleet(self.stack.fleet_file))
        assert {node: set(pods) for node, pods in stack.cluster.running().items()} == {
            name: {"f-libvirt", f"f-nova-compute-{planned.pool}"}
            for name, planned in plan.hosts.items()
        }
        wanted = {name: list(planned.members) for name, planned in plan.aggregates.items()}
        assert stack.nova.members().items() >= wanted.items()
        assert stack.cluster.outdated() == set()
        assert stack.nova.disabled.keys() <= {"spare"} - plan.hosts.keys()


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3))
def test_no_edit_kill_or_outage_breaks_an_invariant(stack, seed, monkeypatch):
    monkeypatch.setattr("novapool.operations.lock._SECONDS", 0)
    chance, rooms = random.Random(seed), ["one"] * 3 + ["two"] * 20
    hosts = {f"h{n:02}": host(pool=chance.choice("ab"), room=r) for n, r in enumerate(rooms)}
    pools = {name: {"match": {"pool": name}} for name in "ab"}
    stack.declare(hosts, pools=pools, zones={"by": "label", "label": "room"}).provide_hosts().up()
    watch = Watch(stack)

    for edit in chance.sample([tune, spoil, move, toggle_pool, toggle_host, rotate] * 2, 5):
        good = copy.deepcopy(stack.data)
        with stack.edit() as fleet:
            edit(stack, fleet, chance)
        stack.provide_hosts()
        stack.nova.migrations = {
            name: chance.randint(2, 5) for name in chance.sample(sorted(hosts), 3)
        }
        # To those that it calls, a killed process is an outage that never ends.
        start = int(chance.expovariate(1 / 60)) + 10
        watch.fail(range(start, chance.choice([start + 3, 10**9])))
        if stack.up(succeeds=None).is_green:
            watch.assert_converged()
        watch.assert_safe()

        watch.fail(())
        if edit is spoil or chance.random() < 0.3:
            stack.data = good
            with stack.edit():
                pass
        stack.up()
        watch.assert_safe()
        watch.assert_converged()
    assert watch.restarts
