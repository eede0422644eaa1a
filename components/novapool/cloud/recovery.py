"""Puts a stack's state right after an update that was killed.

Pulumi notes each creation before it starts it, but not whether it happened. One that did would fail
the next `up`, since the name is taken; so each is looked up, and then adopted or forgotten.
"""

import json
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from novapool.cloud.cluster import Cluster
from novapool.cloud.connections import KubernetesConnection, OpenStackConnection
from novapool.cloud.nova import Nova
from novapool.cloud.project import ProjectStack


def recover(stack: ProjectStack, say: Callable[[str], None]) -> None:
    # It fails where there is no lock to remove, and a lock that stays fails the refresh below.
    stack.run("cancel", "--yes")
    state = json.loads(stack.output("stack", "export"))["deployment"]
    finder = _Finder(*stack.connections())
    options = []
    for operation in state.get("pending_operations") or ():
        resource = operation["resource"]
        name = resource["urn"].rpartition("::")[2]
        if operation["type"] != "creating":
            continue
        if found := finder.find(resource):
            say(f"{name} was created: adopting it")
            options += [f"--import-pending-creates={each}" for each in (resource["urn"], found)]
        else:
            say(f"{name} is left to the next `up`")
    say("reading everything back")
    stack.output("refresh", "--yes", "--skip-preview", "--clear-pending-creates", *options)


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
