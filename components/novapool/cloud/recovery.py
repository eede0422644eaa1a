"""Puts a stack's state right after an update that was killed.

Pulumi notes each creation before it starts it, but not whether it happened. One that did would fail
the next `up`, since the name is taken; so each is looked up, and then adopted or forgotten.
`pulumi refresh --import-pending-creates` cannot do that: it only forgets them.
"""

import json
import tempfile
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from novapool.cloud.cluster import Cluster
from novapool.cloud.connections import KubernetesConnection, OpenStackConnection
from novapool.cloud.nova import Nova
from novapool.cloud.project import ProjectStack


def recover(stack: ProjectStack, say: Callable[[str], None]) -> None:
    # It fails where there is no lock to remove, and a lock that stays fails the refresh below.
    stack.run("cancel", "--yes")
    exported = json.loads(stack.output("stack", "export"))
    state = exported["deployment"]
    if pending := state.pop("pending_operations", None):
        finder = _Finder(*stack.connections())
        for resource in (each["resource"] for each in pending if each["type"] == "creating"):
            name = resource["urn"].rpartition("::")[2]
            if found := finder.find(resource):
                say(f"{name} was created: adopting it")
                _adopt(state["resources"], resource, found)
            else:
                say(f"{name} is left to the next `up`")
        with tempfile.TemporaryDirectory(prefix="novapool-") as folder:
            Path(folder, "state.json").write_text(json.dumps(exported))
            stack.output("stack", "import", f"--file={folder}/state.json")
    say("reading everything back")
    stack.output("refresh", "--yes", "--skip-preview")


def _adopt(resources: list[dict[str, Any]], resource: Mapping[str, Any], id: str) -> None:
    created = {"id": id, "inputs": resource["inputs"], "outputs": resource["inputs"]}
    for each in resources:
        if each["urn"] == resource["urn"]:
            # The second half of a replacement. It keeps its place before what depends on it.
            each.update(created, pendingReplacement=False)
            return
    resources.append({**resource, **created})


class _Finder:
    def __init__(self, kubernetes: KubernetesConnection, openstack: OpenStackConnection) -> None:
        self._kubernetes, self._openstack = kubernetes, openstack

    @cached_property
    def _nova(self) -> Nova:
        return Nova(self._openstack)

    @cached_property
    def _cluster(self) -> Cluster:
        return Cluster(self._kubernetes)

    def find(self, resource: Mapping[str, Any]) -> str | None:
        """The provider's id for the resource, if it exists."""
        inputs, kind = resource.get("inputs", {}), resource["type"].rpartition(":")[2]
        if kind in ("AggregateV2", "Flavor"):
            return self._nova.id_of(
                "aggregates" if kind == "AggregateV2" else "flavors", inputs["name"]
            )
        # A patch is simply applied again, by the same field manager.
        if not resource["type"].startswith("kubernetes:") or kind.endswith("Patch"):
            return None
        name, namespace = inputs["metadata"]["name"], inputs["metadata"].get("namespace")
        root = "/api/v1" if inputs["apiVersion"] == "v1" else f"/apis/{inputs['apiVersion']}"
        scope = f"/namespaces/{namespace}" if namespace else ""
        if self._cluster.get(f"{root}{scope}/{kind.lower()}s/{name}") is None:
            return None
        return f"{namespace}/{name}" if namespace else str(name)
