"""Random clouds, whose schedules a checker of its own replays."""

import random

import pytest

from tests.schedule.checker import INTEL, TAKEN_BY, Checker
from tests.schedule.clouds import Small


def random_cloud(chance, hosts, full, hindrances=True):
    cloud = Small()
    kinds = []
    for _ in range(chance.randint(1, 4)):
        pool = chance.choice(["default", "default", "ceph", "apart", "named"])
        cpu = chance.choice(sorted(INTEL if pool == "named" else TAKEN_BY))
        qemu, zone = chance.choice(["8.2.2", "8.2.2", "9.0.0"]), chance.choice("yzz")
        kinds.append({"pool": pool, "cpu": cpu, "qemu": qemu, "zone": zone})
    policies = ["anti-affinity", "soft-anti-affinity", "soft-affinity", *["affinity"] * hindrances]
    cloud.groups = {policy: {"policy": policy} for policy in policies}
    cloud.groups["two"] = {"policy": "anti-affinity", "max_server_per_host": 2}
    for number in range(hosts):
        name, size = f"h{number:02}", chance.choice([8, 12, 16])
        fault = hindrances and chance.choice([*[None] * 12, "enabled", "up"])
        cloud.host(name, size=size, state=fault and {fault: False}, **kinds[number % len(kinds)])
        cloud.hosts[name]["capacity"]["VGPU"] = chance.choice([0, 2])
        left, joined = round(size * full * chance.uniform(0.4, 1.3)), set()
        while (guest := chance.choice([1, 1, 2, 3, 5])) <= min(left, size):
            left, size, keys = left - guest, size - guest, {}
            if hindrances and chance.random() < 0.04:
                keys["status"] = chance.choice(["SHUTOFF", "ERROR", "RESCUE", "PAUSED"])
            if chance.random() < 0.12 and (group := chance.choice([*cloud.groups])) not in joined:
                keys["group"] = group
                joined.add(group)
            if hindrances and chance.random() < 0.04:
                keys["resources"] = {"VCPU": guest, "MEMORY_MB": 512, "VGPU": 1}
            cloud.server(name, guest, **keys)
    return cloud


@pytest.mark.parametrize("seed", range(60))
def test_every_host_is_emptied_by_valid_moves_or_has_a_guest_that_is_named(seed):
    chance = random.Random(seed)
    cloud = random_cloud(chance, chance.randint(2, 40), chance.choice([0.4, 0.7, 0.9]))
    chosen = [name for name in cloud.hosts if chance.random() < 0.9] or list(cloud.hosts)
    percent = chance.choice([10, 25, 50, 100])

    schedule = cloud.plan("in_waves", chosen, f"{percent}%")

    checker = Checker(cloud.facts, cloud.snapshot)
    emptied = checker.replay(schedule.waves, percent)
    assert sorted([*emptied, *schedule.blocked]) == chosen
    assert all(checker.at[stuck.server] == stuck.host and stuck.reason for stuck in schedule.stuck)
    small = (host for host in schedule.blocked if len(checker.on(host)) <= 3)
    assert not any(checker.can_empty([host]) for host in small)


@pytest.mark.parametrize("seed", range(120))
def test_a_small_set_is_refused_only_if_no_assignment_exists(seed):
    chance = random.Random(seed)
    cloud = random_cloud(chance, chance.randint(3, 7), 0.6, hindrances=False)
    chosen = chance.sample(sorted(cloud.hosts), chance.randint(1, 2))

    schedule = cloud.plan("together", chosen)

    checker = Checker(cloud.facts, cloud.snapshot)
    assert checker.can_empty(chosen) == (not schedule.stuck) == bool(schedule.waves)
    checker.replay(schedule.waves)
