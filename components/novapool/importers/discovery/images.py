"""What the pods' images are and hold: their digests, and libvirt's CPU models."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from novapool.cloud.cluster import Cluster
from novapool.cloud.libvirt_pods import LibvirtShell
from novapool.cpu import CpuInputError
from novapool.fleet import Fleet
from novapool.fleet.images import Reference
from novapool.render import labels
from novapool.render.objects import digest
from novapool.snapshot.pods import Json

_CPU_MAP_SCRIPT = (
    "cd /usr/share/libvirt/cpu_map; "
    'for file in index.xml x86_*.xml; do printf "\\n--novapool-- %s\\n" "$file"; cat "$file"; done'
)

_FILE_START = re.compile(r"\n--novapool-- (\w[\w.+-]*\.xml)\n")
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")

Digests = Mapping[str, Mapping[str, str]]
"""By Node, and then by tag."""


class CpuMap(NamedTuple):
    name: str
    files: dict[str, str]


def parse_cpu_map(output: str) -> CpuMap:
    parts = _FILE_START.split(output)
    files = dict(zip(parts[1::2], parts[2::2], strict=True))
    if "index.xml" not in files:
        raise CpuInputError("the cpu_map has no index.xml")
    return CpuMap(f"cpu_map.{digest(files)[:10]}", files)


def read_cpu_maps(
    shell: LibvirtShell, nodes: Collection[str]
) -> tuple[dict[str, CpuMap], dict[str, str]]:
    """The map of each image that these Nodes run, and why the other images gave none."""
    samples = {shell.images[node]: node for node in sorted(nodes)}
    maps, failures = shell.read_all(samples.values(), _CPU_MAP_SCRIPT, parse_cpu_map)
    return (
        {shell.images[node]: found for node, found in maps.items()},
        {shell.images[node]: why for node, why in failures.items()},
    )


def running_digests(cluster: Cluster, fleet: Fleet) -> Digests:
    return digests_in(cluster.pods(fleet.namespace, {labels.FLEET_LABEL: fleet.name}))


def digests_in(pods: Iterable[Json]) -> Digests:
    found = defaultdict[str, dict[str, str]](dict)
    for pod in pods:
        if node := pod["spec"].get("nodeName"):
            found[node].update(_of_pod(pod))
    return found


def _of_pod(pod: Json) -> Iterator[tuple[str, str]]:
    # A status may name the image by any of its tags, so the tag is taken from the spec.
    named = {found["name"]: Reference.of(found["image"]) for found in pod["spec"]["containers"]}
    for status in pod.get("status", {}).get("containerStatuses") or ():
        image = named.get(status["name"])
        pulled = Reference.of((status.get("imageID") or "").rpartition("://")[2])
        if not (image and _DIGEST.fullmatch(pulled.digest)) or (image.digest and not image.tag):
            continue
        if image.digest:
            if _DIGEST.fullmatch(image.digest):
                yield image.name, image.digest
        elif _is_from(pulled, image):
            yield image.name, pulled.digest


def _is_from(pulled: Reference, image: Reference) -> bool:
    """An image that was imported on the node has a digest that its repository need not serve."""
    # The runtime completes a short name with a registry, and on Docker's with `library/`.
    return f"/{pulled.repository}".endswith("/" + image.repository.removeprefix("docker.io/"))
