"""The digests of the images that the fleet's pods run."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from novapool.cloud.cluster import Cluster, Json
from novapool.fleet import Fleet
from novapool.fleet.images import Reference
from novapool.render import labels

Digests = Mapping[str, Mapping[str, str]]
"""By Node, and then by tag."""

_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")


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
    named = {each["name"]: Reference.of(each["image"]) for each in pod["spec"]["containers"]}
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
