"""Registers rendered manifests as Kubernetes resources."""

from collections.abc import Mapping, Sequence
from typing import Any

import pulumi
import pulumi_kubernetes as k8s
from pydantic.alias_generators import to_snake

from novapool.cloud.connections import CloudError
from novapool.cloud.rollout_wait import RolloutWait
from novapool.plan import Finding
from novapool.resources.deployment import Deployment
from novapool.resources.reporting import Outcome, log_findings, unreachable

Manifest = Mapping[str, Any]

_OWNED = {
    # We own the fields that we write, so a hand edit is drift to repair and not a conflict.
    "pulumi.com/patchForce": "true",
    # The provider's random name for itself is lost with an update that is killed, and fields
    # under a lost name can never be removed.
    "pulumi.com/patchFieldManager": "novapool",
}
# `await_rollout` stands in for the provider's wait. Without that wait, a foreground deletion
# would leave the DaemonSet in place, to swallow a pool that comes back under the same name.
_NO_WAIT = {"pulumi.com/skipAwait": "true", "pulumi.com/deletionPropagationPolicy": "background"}
_GROUPS = {"v1": k8s.core.v1, "apps/v1": k8s.apps.v1, "rbac.authorization.k8s.io/v1": k8s.rbac.v1}


def register(
    manifest: Manifest,
    parent: pulumi.Resource,
    depends_on: Sequence[pulumi.Resource] = (),
    protect: bool | None = None,
    ignore_changes: Sequence[str] = (),
) -> pulumi.CustomResource:
    """The resource has the object's own name: renaming only one of the two deletes the object."""
    kind = manifest["kind"]
    group = _GROUPS.get(manifest["apiVersion"])
    construct = getattr(group, kind) if group else k8s.apiextensions.CustomResource
    annotations = _OWNED | (_NO_WAIT if kind == "DaemonSet" else {})
    fields = {to_snake(key): value for key, value in annotated(manifest, annotations).items()}
    resource: pulumi.CustomResource = construct(
        manifest["metadata"]["name"],
        **fields,
        opts=pulumi.ResourceOptions(
            parent=parent,
            depends_on=list(depends_on),
            protect=protect,
            ignore_changes=list(ignore_changes) or None,
            # The pods of a second DaemonSet would wait for those of the first to go.
            delete_before_replace=True,
        ),
    )
    return resource


def patch_node(manifest: Manifest, fleet: str, parent: pulumi.Resource) -> pulumi.CustomResource:
    # Two fleets under one manager would remove each other's labels.
    manager = {"pulumi.com/patchFieldManager": f"novapool-{fleet}"}
    return k8s.core.v1.NodePatch(
        f"{fleet}-node-{manifest['metadata']['name']}",
        metadata=annotated(manifest, _OWNED | manager)["metadata"],
        opts=pulumi.ResourceOptions(parent=parent, delete_before_replace=True),
    )


def annotated(manifest: Manifest, annotations: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of an object or pod template, with more annotations."""
    metadata = manifest["metadata"]
    merged = {**metadata.get("annotations", {}), **annotations}
    return {**manifest, "metadata": {**metadata, "annotations": merged}}


def await_rollout(
    deployment: Deployment, daemon_set: pulumi.CustomResource, name: str, hosts: Sequence[str]
) -> Outcome:
    """Waits for the pods on these hosts, once the DaemonSet is applied. A preview never waits."""
    if pulumi.runtime.is_dry_run():
        return pulumi.Output.from_input([])
    plan = deployment.plan
    nodes = {plan.hosts[host].node: host for host in deployment.awaited(hosts)}
    before = deployment.cluster.deployed.nodes_of(name)
    alone = len(nodes) == len(hosts) and nodes.keys() >= before
    rollout = RolloutWait(deployment.cluster.cluster, plan.fleet.namespace, name, nodes, alone)

    async def finish(_: object) -> list[Finding]:
        try:
            return await rollout.finish(
                plan.fleet.spec.timeouts.rollout,
                lambda status: pulumi.log.info(status, daemon_set, ephemeral=True),
                lambda finding: log_findings([finding], daemon_set),
            )
        except CloudError as error:
            return unreachable(error)

    return daemon_set.id.apply(finish)
