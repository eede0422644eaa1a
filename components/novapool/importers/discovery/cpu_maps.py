"""Copies libvirt's catalogue of CPU models out of the pods, once for each image."""

import hashlib
import json
import re
from collections.abc import Collection
from typing import NamedTuple

from novapool.cloud.libvirt_pods import LibvirtShell
from novapool.cpu import CpuInputError

SCRIPT = (
    "cd /usr/share/libvirt/cpu_map; "
    'for file in index.xml x86_*.xml; do printf "\\n--novapool-- %s\\n" "$file"; cat "$file"; done'
)
_START = re.compile(r"\n--novapool-- (\w[\w.+-]*\.xml)\n")


class CpuMap(NamedTuple):
    name: str
    files: dict[str, str]


def parse(output: str) -> CpuMap:
    parts = _START.split(output)
    files = dict(zip(parts[1::2], parts[2::2], strict=True))
    if "index.xml" not in files:
        raise CpuInputError("the cpu_map has no index.xml")
    digest = hashlib.sha256(json.dumps(files, sort_keys=True).encode()).hexdigest()
    return CpuMap(f"cpu_map.{digest[:10]}", files)


def read_cpu_maps(
    shell: LibvirtShell, nodes: Collection[str]
) -> tuple[dict[str, CpuMap], dict[str, str]]:
    """The map of each image that these Nodes run, and why the other images gave none."""
    samples = {shell.images[node]: node for node in sorted(nodes)}
    maps, failures = shell.read_all(samples.values(), SCRIPT, parse)
    return (
        {shell.images[node]: found for node, found in maps.items()},
        {shell.images[node]: why for node, why in failures.items()},
    )
