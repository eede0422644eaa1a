"""Generates fleets with one-way paths, and snapshots of them that are 70% full."""

import json
import random
from pathlib import Path
from typing import Any, Literal

import yaml

Load = Literal["even", "uneven"]
FULL = 0.7
ZONES = 3
RACK = 10

_EXAMPLES = Path(__file__).parents[1] / "stacks" / "cpus"
_CEPH = {"fsid": "3b0f5a52-7c1e-4d0b-9a47-52c1d6e8f904", "monitors": ["192.0.2.10"]}
_POOLS = {
    "shared": {"vcpu_type": "host-model", "images": {"backend": "ceph", "ceph": _CEPH}},
    "local": {"vcpu_type": "Broadwell-noTSX-IBRS"},
    "epyc": {"vcpu_type": "host-model"},
}
# A zone's racks repeat these: the pool, the CPU, its threads and GiB, and QEMU.
_RACKS = (
    ("shared", "skylake", 64, 384, "8.2.2"),
    ("shared", "cascadelake", 80, 384, "8.2.2"),
    ("shared", "icelake", 128, 512, "8.2.2"),
    ("local", "broadwell", 56, 256, "8.2.2"),
    ("epyc", "rome", 128, 512, "8.2.2"),
    ("shared", "cascadelake", 80, 768, "8.2.2"),
    ("shared", "sapphirerapids", 192, 1024, "8.2.2"),
    ("local", "icelake", 128, 512, "9.0.0"),
    ("epyc", "milan", 128, 512, "8.2.2"),
    ("shared", "icelake", 128, 512, "8.2.2"),
)
# vCPUs, GiB of memory, GB of disk, and how common the flavor is.
_FLAVORS = (
    *((1, 2, 20, 8), (2, 4, 40, 16), (2, 8, 40, 20), (4, 16, 80, 22), (8, 16, 80, 8)),
    *((8, 32, 160, 14), (16, 64, 200, 8), (8, 64, 100, 3), (32, 128, 400, 1)),
)


def write_night(folder: Path, hosts: int, load: Load) -> Path:
    """Writes fleet.yaml, and snapshot.json beside it. `uneven` hosts are 45% to 95% full."""
    folder.mkdir(parents=True)
    chance, entries = random.Random(hosts), {}
    saved: dict[str, Any] = {"version": 1, "hosts": {}, "servers": {}, "server_groups": {}}
    for number in range(hosts):
        name, (rack, zone) = f"cmp-{number:04}", divmod(number // RACK, ZONES)
        pool, cpu, threads, gib, qemu = _RACKS[rack % len(_RACKS)]
        entries[name] = {
            "labels": {"pool": pool, "room": f"room-{zone}", "rack": f"r{number // RACK}"},
            "cpu": [f"{_EXAMPLES}/{cpu}.{kind}capabilities.xml" for kind in ("", "dom")],
            "versions": {"libvirt": "10.0.0", "qemu": qemu, "kernel": "6.8.0-45-generic"},
        }
        capacity = {"VCPU": 2 * threads, "MEMORY_MB": (gib - 16) * 1024, "DISK_GB": 6 * gib}
        saved["hosts"][name] = {"enabled": True, "up": True, "capacity": capacity}
        full = FULL + (chance.uniform(-0.25, 0.25) if load == "uneven" else 0)
        _fill(saved["servers"], name, full * capacity["MEMORY_MB"], chance)
    _group(saved, chance)
    fleet = {
        "version": 1,
        "openstack_release": "2025.1",
        "defaults": {"live_migration_interface": "eth1"},
        "pools": {name: {"match": {"pool": name}, **keys} for name, keys in _POOLS.items()},  # type: ignore[dict-item]
        "zones": {"by": "label", "label": "room"},
        "hosts": entries,
    }
    (folder / "snapshot.json").write_text(json.dumps(saved))
    (folder / "fleet.yaml").write_text(yaml.dump(fleet, Dumper=yaml.CSafeDumper))
    return folder / "fleet.yaml"


def _fill(servers: dict[str, Any], host: str, megabytes: float, chance: random.Random) -> None:
    while fitting := [flavor for flavor in _FLAVORS if flavor[1] * 1024 <= megabytes]:
        ((vcpus, gib, disk, _),) = chance.choices(fitting, [flavor[3] for flavor in fitting])
        megabytes -= gib * 1024
        servers[f"{chance.getrandbits(128):032x}"] = {
            "host": host,
            "status": "ACTIVE",
            "project": f"project-{chance.randrange(200)}",
            "resources": {"VCPU": vcpus, "MEMORY_MB": gib * 1024, "DISK_GB": disk},
        }


def _group(saved: dict[str, Any], chance: random.Random) -> None:
    """Puts about a quarter of the servers into groups of 2 to 6, each within one rack."""
    by_host: dict[str, list[dict[str, Any]]] = {}
    for server in saved["servers"].values():
        by_host.setdefault(server["host"], []).append(server)
    names = list(by_host)
    for number in range(len(saved["servers"]) // 16):
        start = chance.randrange(len(names) // RACK) * RACK
        policy = "soft-anti-affinity" if number % 5 == 0 else "anti-affinity"
        saved["server_groups"][f"group-{number}"] = {"policy": policy}
        for host in chance.sample(names[start : start + RACK], chance.randint(2, 6)):
            if by_host[host]:
                by_host[host].pop()["group"] = f"group-{number}"
