"""The restarts that `impact` predicts are the pods whose templates `up` changes."""

import json
import random
import shutil

import pytest

from tests.cli.run import novapool
from tests.fleets import host

SEED = 7
POOLS = ("p1", "p2")


def edit_cpu(fleet, chance):
    settings = chance.choice([fleet["defaults"], *fleet["pools"].values()])
    settings["vcpu_type"] = chance.choice(["host-model", "Nehalem", "Westmere", "SandyBridge"])


def edit_interface(fleet, chance):
    settings = chance.choice([fleet["defaults"], *fleet["pools"].values()])
    settings["live_migration_interface"] = chance.choice(["eth2", "vhost0", "192.0.2.0/24"])


def edit_backend(fleet, chance):
    backend = chance.choice(["local", "qcow2", "raw", "lvm"])
    chance.choice(list(fleet["pools"].values()))["images"] = {"backend": backend}


def move_host(fleet, chance):
    chance.choice(list(fleet["hosts"].values()))["labels"]["pool"] = chance.choice([*POOLS, "p3"])


def toggle_pool(fleet, chance):
    if not fleet["pools"].pop("p3", None):
        fleet["pools"]["p3"] = {"match": {"pool": "p3"}}


def toggle_host(fleet, chance):
    if not fleet["hosts"].pop("h6", None):
        fleet["hosts"]["h6"] = host(pool=chance.choice(POOLS))


def edit_strategy(fleet, chance):
    pool = fleet["pools"]["p1"]
    pool["rollout"] = {} if pool.get("rollout") else {"strategy": "OnDelete"}
    pool["cpu_extra_flags"] = chance.sample(["pcid", "ssbd", "aes"], 2)


def edit_facts(fleet, chance):
    chance.choice(list(fleet["hosts"].values()))["versions"] = {
        "kernel": f"6.{chance.randrange(9)}"
    }
    fleet["pools"]["p2"]["earlier"] = {"vcpu_type": chance.choice(["Nehalem", "Westmere"])}


def edit_bus(fleet, chance):
    bus = {"hosts": [f"rabbit-{chance.randrange(1000)}.example.net"]}
    fleet["control_plane"] = fleet["control_plane"] | {"message_bus": bus}


def edit_libvirt_image(fleet, chance):
    fleet["kubernetes"] = {"images": {"libvirt": f"localhost/libvirt:{chance.randrange(1000)}"}}


EDITS = [
    edit_cpu,
    edit_interface,
    edit_backend,
    move_host,
    toggle_pool,
    toggle_host,
    edit_strategy,
    edit_facts,
    edit_bus,
    edit_libvirt_image,
]


def templates(stack):
    return {
        ("libvirt" if daemon_set == "f-libvirt" else "nova-compute", node): (daemon_set, digest)
        for node, pods in stack.cluster.running().items()
        for daemon_set, digest in pods.items()
    }


@pytest.mark.long
def test_twenty_random_edits(stack):
    chance = random.Random(SEED)
    hosts = {f"h{n}": host(pool=pool) for n, pool in enumerate([*POOLS, *POOLS, "p3", "none"])}
    stack.declare(hosts, pools={name: {"match": {"pool": name}} for name in POOLS})
    stack.provide_hosts().up()
    earlier, seen = stack.fleet_file.with_name("earlier.yaml"), []

    for edit in chance.sample(EDITS * 2, 20):
        before = templates(stack)
        shutil.copy(stack.fleet_file, earlier)
        with stack.edit() as fleet:
            edit(fleet, chance)
        predicted = novapool("impact", earlier, stack.fleet_file, "--json")
        stack.provide_hosts().up()

        for daemon_set, node in stack.cluster.outdated():
            stack.cluster.delete_pod(node, daemon_set)
        after, real = templates(stack), {"nova-compute": [], "libvirt": []}
        for component, node in sorted(before.keys() & after.keys()):
            if after[component, node] != before[component, node]:
                real[component].append(node)
        assert json.loads(predicted.stdout)["restarts"] == real, edit.__name__
        seen.append(tuple(map(len, real.values())))

    assert (0, 0) in seen
    assert any(libvirt for _, libvirt in seen)
    assert len({compute for compute, _ in seen}) >= 4
