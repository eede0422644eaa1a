"""Generates fleets of 50 pools and 25 kinds of CPU from the example CPUs."""

import random
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml

Shape = Literal["racks", "crossed", "own-files"]
POOLS = 50
CPUS = 25
ZONES = 3

_EXAMPLES = Path(__file__).parents[1] / "stacks" / "cpus"
_FORMATS = ("capabilities", "domcapabilities")
# Each example with a setting that it can run, poorest first within its vendor.
_MODELS = {
    "broadwell": ("Broadwell-noTSX-IBRS", ["ssbd"]),
    "skylake": ("Skylake-Server-noTSX-IBRS", ["-mpx", "ssbd"]),
    "cascadelake": ("Cascadelake-Server-noTSX", ["-mpx"]),
    "icelake": ("Icelake-Server-noTSX", ["-mpx", "-intel-pt"]),
    "sapphirerapids": ("Icelake-Server-noTSX", ["-mpx", "-intel-pt"]),
    "rome": ("EPYC-Rome", ["-xsaves"]),
    "milan": ("EPYC-Rome", ["-xsaves"]),
}
# Further kinds of CPU are later steppings, each with one more of these flags.
_LATER_FLAGS = ("gds-no", "rfds-no", "bhi-no")
_CEPH = {"fsid": "3b0f5a52-7c1e-4d0b-9a47-52c1d6e8f904", "monitors": ["192.0.2.10"]}
_VERSIONS = (
    {"libvirt": "10.0.0", "qemu": "8.2.2", "kernel": "6.8.0-45-generic"},
    {"libvirt": "11.3.0", "qemu": "10.0.2", "kernel": "6.12.38-amd64"},
)


@dataclass(frozen=True)
class Cpu:
    example: str
    step: int

    def describe(self, format: str) -> str:
        text = (_EXAMPLES / f"{self.example}.{format}.xml").read_text()
        policy = "policy='require' " if format == "domcapabilities" else ""
        added = "".join(f"<feature {policy}name='{f}'/>" for f in _LATER_FLAGS[: self.step])
        text = re.sub(
            r"(?<=stepping=')\d+", lambda found: str(int(found[0]) + 16 * self.step), text
        )
        return text.replace("</vendor>", f"</vendor>{added}", 1)


def write_fleet(folder: Path, hosts: int, shape: Shape = "racks", pools: int = POOLS) -> Path:
    """Write a fleet that has no errors, and return its file.

    `racks` gives a pool two kinds of CPU. `crossed` puts any CPU in any pool. `own-files` is
    `racks` with a copy of its CPU's files for every host.
    """
    (folder / "cpus").mkdir(parents=True)
    examples = list(_MODELS)
    cpus = [Cpu(examples[n % len(examples)], n // len(examples)) for n in range(CPUS)]
    cpus.sort(key=lambda cpu: examples.index(cpu.example))
    texts = [{format: cpu.describe(format) for format in _FORMATS} for cpu in cpus]
    chance, written, entries = random.Random(0), set[str](), {}
    for number in range(hosts):
        name, pool = f"cmp-{number:05}", number % pools
        choices = range(CPUS) if shape == "crossed" else _rack(cpus, pool)
        kind = chance.choice(choices)
        stem = name if shape == "own-files" else f"cpu-{kind:02}"
        if stem not in written:
            written.add(stem)
            for format, text in texts[kind].items():
                (folder / "cpus" / f"{stem}.{format}.xml").write_text(text)
        zone = f"room-{chance.randrange(ZONES)}"
        entries[name] = {
            "labels": {"pool": f"pool-{pool:02}", "topology.kubernetes.io/zone": zone},
            "cpu": [f"cpus/{stem}.{format}.xml" for format in _FORMATS],
            # An upgrade has reached a fifth of the hosts.
            "versions": dict(_VERSIONS[chance.random() < 0.2]),
        }
    fleet = {
        "version": 1,
        "openstack_release": "2025.1",
        "defaults": {"live_migration_interface": "eth1"},
        "pools": {f"pool-{n:02}": _pool(cpus, n, shape) for n in range(pools)},
        "zones": {"by": "label", "label": "topology.kubernetes.io/zone"},
        "hosts": "hosts.yaml",
    }
    for file, data in (("fleet.yaml", fleet), ("hosts.yaml", entries)):
        text = yaml.dump(data, Dumper=yaml.CSafeDumper, default_flow_style=None, width=200)
        (folder / file).write_text(text)
    return folder / "fleet.yaml"


def _rack(cpus: list[Cpu], pool: int) -> list[int]:
    """A pool's first CPU, and the next one if it can run the same model."""
    first = pool % CPUS
    fits = first + 1 < CPUS and (cpus[first].example, cpus[first + 1].example) != (
        "sapphirerapids",
        "rome",
    )
    return [first, first + 1] if fits else [first]


def _pool(cpus: list[Cpu], number: int, shape: Shape) -> dict[str, Any]:
    model, flags = _MODELS[cpus[number % CPUS].example]
    if shape == "crossed":
        # Both vendors can run these, and the flags give each pool a setting of its own.
        model = ("Nehalem", "Westmere", "SandyBridge", "Nehalem-IBRS")[number % 4]
        optional = ("ssbd", "pdpe1gb", "rdrand", "f16c", "abm", "adx")
        flags = [flag for bit, flag in enumerate(optional) if number >> bit & 1]
    pool: dict[str, Any] = {"match": {"pool": f"pool-{number:02}"}}
    if number % 10 == 9:
        pool["vcpu_type"] = "host-passthrough"
    elif number % 10 >= 3:
        pool |= {"vcpu_type": model, "cpu_extra_flags": list(flags)}
    if number % 25 == 24:
        pool["images"] = {"backend": "lvm"}
    elif number % 3:
        pool["images"] = {"backend": "ceph", "ceph": _CEPH}
    return pool
