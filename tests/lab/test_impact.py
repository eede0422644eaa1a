"""The restarts that `impact` predicts are the pods that really get replaced or outdated."""

import json
import random
import shutil

from lab.waiting import wait_until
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
    if not fleet["hosts"].pop("imp-6", None):
        fleet["hosts"]["imp-6"] = host(pool=chance.choice(POOLS))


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


def observe(live):
    """For each (component, node): the pod's name, and whether it has its DaemonSet's template."""
    objects = live.objects("pods,controllerrevisions")
    revisions = sorted((o for o in objects if o["kind"] != "Pod"), key=lambda o: o["revision"])
    current = {
        o["metadata"]["ownerReferences"][0]["uid"]: o["metadata"]["labels"][
            "controller-revision-hash"
        ]
        for o in revisions
    }
    found = {}
    for pod in (o for o in objects if o["kind"] == "Pod"):
        about = pod["metadata"]
        is_current = about["labels"]["controller-revision-hash"] == current.get(
            about["ownerReferences"][0]["uid"]
        )
        key = about["labels"]["novapool/component"], pod["spec"].get("nodeName")
        found[key] = about["name"], is_current
    return found


def test_twenty_random_edits(new_stack):
    chance = random.Random(SEED)
    hosts = {f"imp-{n}": host(pool=pool) for n, pool in enumerate([*POOLS, *POOLS, "p3", "none"])}
    pools = {name: {"match": {"pool": name}} for name in POOLS}
    stack = new_stack("imp").declare(hosts, {"rollout": {"max_unavailable": "100%"}}, pools=pools)
    stack.init().provide_hosts([*hosts]).up()
    stack.lab.add_nodes(["imp-6"])
    live, earlier = stack.live, stack.fleet_file.with_name("earlier.yaml")
    seen = []

    for edit in chance.sample(EDITS * 2, 20):
        before = observe(live)
        shutil.copy(stack.fleet_file, earlier)
        with stack.edit() as fleet:
            edit(fleet, chance)
        predicted = json.loads(stack.novapool("impact", earlier, stack.fleet_file, "--json"))
        stack.up("--refresh=false")

        after = observe(live)
        real = {"nova-compute": [], "libvirt": []}
        for component, node in sorted(before.keys() & after.keys()):
            if node in fleet["hosts"] and after[component, node] != before[component, node]:
                real[component].append(node)
        assert predicted["restarts"] == real, edit.__name__
        seen.append(tuple(map(len, real.values())))

        # As a rollout would, so that each edit starts from current pods on exactly the hosts.
        if outdated := [name for name, is_current in after.values() if not is_current]:
            live.kubectl("delete", "pods", *outdated)
        wanted = {(component, node) for component in real for node in fleet["hosts"]}
        wait_until(lambda wanted=wanted: observe(live).keys() == wanted, "the pods to settle", 60)

    assert (0, 0) in seen
    assert any(libvirt for _, libvirt in seen)
    assert len({compute for compute, _ in seen}) >= 4
    stack.destroy()
