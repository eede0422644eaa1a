"""Puts a stack's state right after an update that was killed.

Pulumi notes each creation before it starts it, but not whether it happened. One that did would fail
the next `up`, since the name is taken; so each is looked up, and then adopted or forgotten.
`pulumi refresh --import-pending-creates` cannot do that: it only forgets them.
"""

import json
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from novapool.cloud.cluster import Cluster, path_of
from novapool.cloud.connections import CloudError
from novapool.cloud.identity import confirm
from novapool.cloud.nova import Nova
from novapool.cloud.project import ProjectStack
from novapool.operations.lock import Lock, Locked
from novapool.snapshot.pods import Json


def recover(stack: ProjectStack, say: Callable[[str], None]) -> None:
    """Raises CloudError at another site, and while an update still holds its fleet's Lease."""
    kubernetes, openstack = stack.connections()
    # A stack may have only one of the two halves, and no credentials for the other.
    cluster, nova = cache(lambda: Cluster(kubernetes)), cache(lambda: Nova(openstack))
    with ExitStack() as held:
        for fleet, known in stack.identities().items():
            halves = cluster() if known.cluster else None, nova() if known.cloud else None
            confirm(known, *halves, "this stack")
            for daemon_set in cluster().daemon_sets(fleet)[:1] if known.cluster else ():
                lock = Lock(cluster(), fleet, daemon_set["metadata"]["namespace"])
                try:
                    lock.acquire("a recovery", say)
                except Locked as running:
                    raise CloudError(f"nothing was changed, because {running}") from None
                held.callback(lock.release)
        _repair(stack, cluster, nova, say)


def _repair(
    stack: ProjectStack,
    cluster: Callable[[], Cluster],
    nova: Callable[[], Nova],
    say: Callable[[str], None],
) -> None:
    # It fails where there is no lock to remove, and a lock that stays fails the refresh below.
    stack.run("cancel", "--yes")
    exported = json.loads(stack.output("stack", "export"))
    state = exported["deployment"]
    if pending := state.pop("pending_operations", None):
        for resource in (step["resource"] for step in pending if step["type"] == "creating"):
            name = resource["urn"].rpartition("::")[2]
            if found := _find(resource, cluster, nova):
                say(f"{name} was created: adopting it")
                _adopt(state["resources"], resource, found)
            else:
                say(f"{name} is left to the next `up`")
        with tempfile.TemporaryDirectory(prefix="novapool-") as folder:
            Path(folder, "state.json").write_text(json.dumps(exported))
            stack.output("stack", "import", f"--file={folder}/state.json")
    say("reading everything back")
    stack.output("refresh", "--yes", "--skip-preview")


def _adopt(resources: list[Json], resource: Json, id: str) -> None:
    created = {"id": id, "inputs": resource["inputs"], "outputs": resource["inputs"]}
    for known in resources:
        if known["urn"] == resource["urn"]:
            # The second half of a replacement. It keeps its place before what depends on it.
            known.update(created, pendingReplacement=False)
            return
    resources.append({**resource, **created})


def _find(resource: Json, cluster: Callable[[], Cluster], nova: Callable[[], Nova]) -> str | None:
    """The provider's id for the resource, if it exists."""
    inputs, kind = resource.get("inputs", {}), resource["type"].rpartition(":")[2]
    if kind in ("AggregateV2", "Flavor"):
        return nova().id_of("aggregates" if kind == "AggregateV2" else "flavors", inputs["name"])
    # A patch is simply applied again, by the same field manager.
    if not resource["type"].startswith("kubernetes:") or kind.endswith("Patch"):
        return None
    if cluster().get(path_of(inputs)) is None:
        return None
    name, namespace = inputs["metadata"]["name"], inputs["metadata"].get("namespace")
    return f"{namespace}/{name}" if namespace else str(name)
