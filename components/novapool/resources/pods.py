"""The components for the Kubernetes side: the Nodes, libvirt and each pool's nova-compute."""

import base64
import functools
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pulumi
from pulumi.output import UNKNOWN, contains_unknowns
from pulumi_kubernetes._utilities import get_version

from novapool.cloud.cluster import path_of
from novapool.cloud.connections import CloudError
from novapool.cloud.workloads import FIELD_MANAGER
from novapool.fleet.settings import X86
from novapool.impact.deployed import replaced
from novapool.render import Workload, render_base, render_libvirt
from novapool.render.authority import API_VERSION, render_guest_ca
from novapool.render.labels import APPLIED_ANNOTATION, CREDENTIALS_ANNOTATION
from novapool.render.libvirt import render_libvirts
from novapool.render.objects import digest
from novapool.render.roster import render_roster
from novapool.render.workload import mounted_secret, with_secret
from novapool.resources.authority import new_authority
from novapool.resources.deployment import Deployment, WaitingArgs
from novapool.resources.outputs import awaited
from novapool.resources.reporting import Outcome, conclude, stop, unreachable


@dataclass(frozen=True, kw_only=True)
class ComputeNodesArgs:
    deployment: Deployment


class ComputeNodes(pulumi.ComponentResource):
    """What all pods need, and each pool's list of hosts, by which their Nodes are labelled."""

    namespace: pulumi.Output[str]
    labelled: pulumi.Output[list[str]]
    """The hosts that have a Node."""
    prerequisites: list[pulumi.Resource]
    rosters: list[pulumi.Resource]

    def __init__(
        self, name: str, args: ComputeNodesArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("novapool:index:ComputeNodes", name, None, opts)
        args.deployment.protection.cover(self)
        plan, snapshot = args.deployment.plan, args.deployment.update.snapshot
        if not snapshot.has_cluster:
            raise ValueError("this component needs a Deployment prepared with `kubernetes`")
        runner, base = args.deployment.runner, render_base(plan)
        identity = [args.deployment.identity]
        own = [register(item, self, identity) for item in base if item["kind"] == "Namespace"]
        awaited([namespace.urn for namespace in own if snapshot.namespace_labels is None])
        runner.begin_in_cluster()
        first = [*identity, *own]
        self.prerequisites, self.rosters = [*first], []
        for manifest in base[len(own) :]:
            # cert-manager's objects name each other, so they keep their order.
            needs = self.prerequisites if manifest["apiVersion"] == API_VERSION else first
            if manifest["kind"] == "ConfigMap":
                runner.expect(manifest)
            self.prerequisites.append(register(manifest, self, needs))
        for roster in (_stamped(render_roster(plan, pool)) for pool in plan.pools):
            runner.expect(roster)
            self.rosters.append(register(roster, self, first))
        self.namespace = pulumi.Output.from_input(plan.fleet.namespace)
        hosts = (host for host in plan.hosts.values() if host.managed)
        self.labelled = pulumi.Output.from_input(
            [h.name for h in hosts if h.node in snapshot.nodes]
        )
        self.register_outputs({"namespace": self.namespace})


class _DaemonSetComponent(pulumi.ComponentResource):
    daemon_set: pulumi.CustomResource
    daemon_set_name: pulumi.Output[str]
    outcome: Outcome

    def _deploy(
        self,
        args: "LibvirtArgs | ComputePoolArgs",
        workloads: Sequence[tuple[Workload, bool | None]],
        secrets: Sequence[pulumi.Resource],
        hidden: Mapping[str, pulumi.Input[str]],
    ) -> None:
        """Each workload comes with whether it is protected, and the outputs are the first one's.

        `hidden` are the pods' annotations that come from secrets.
        """
        runner, base = args.deployment.runner, args.nodes.prerequisites
        files, daemon_sets = [], []
        for workload, protect in workloads:
            daemon_set = _stamped(workload.daemon_set)
            runner.expect(daemon_set)
            runner.expect(workload.config_map)
            template = annotated(daemon_set["spec"]["template"], hidden)
            given = daemon_set | {"spec": daemon_set["spec"] | {"template": template}}
            # The DaemonSet names these literally: with an output of theirs in its spec, a provider
            # that replaces a changed ConfigMap would replace the DaemonSet too.
            files.append(register(workload.config_map, self, base))
            daemon_sets.append(register(given, self, [*base, *secrets, files[-1]], protect))
        first = workloads[0][0].daemon_set["metadata"]["name"]
        self.daemon_set, self.daemon_set_name = daemon_sets[0], pulumi.Output.from_input(first)
        self.outcome = runner.after([*base, *secrets, *files, *daemon_sets, *args.nodes.rosters])
        if args.conclude:
            conclude(self.outcome)
        self.register_outputs({"daemonSet": self.daemon_set_name})


@dataclass(frozen=True, kw_only=True)
class LibvirtArgs(WaitingArgs):
    nodes: ComputeNodes


class Libvirt(_DaemonSetComponent):
    def __init__(
        self, name: str, args: LibvirtArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("novapool:index:Libvirt", name, None, opts)
        args.deployment.protection.cover(self)
        plan, update = args.deployment.plan, args.deployment.update
        # Every run offers a CA, and the engine takes it only while the state lacks the Secret.
        secret = render_guest_ca(plan.fleet)
        offered = _encoded({file: pem.decode() for file, pem in new_authority().items()})
        secret["data"] = pulumi.Output.secret(_held(args.deployment, secret) or offered)
        authority = register(secret, self, args.nodes.prerequisites, ignore_changes=["data"])
        deployed, rendered = update.snapshot.deployed, render_libvirts(plan)
        # Only x86's is protected, so Pulumi could not delete it with the last x86 host.
        if X86 not in rendered and None in deployed.daemon_sets:
            rendered[X86] = render_libvirt(plan)
        # The guard has let such a replacement through.
        is_replaced = replaced(deployed, update.wanted, None)
        protect = args.deployment.protection.is_on and plan.fleet.manages_pods and not is_replaced
        workloads = [(each, protect and arch == X86) for arch, each in rendered.items()]
        self._deploy(args, workloads, [authority], {})


@dataclass(frozen=True, kw_only=True)
class ComputePoolArgs(WaitingArgs):
    nodes: ComputeNodes
    pool: str
    """The pool's name in the fleet file, or `default`."""


class ComputePool(_DaemonSetComponent):
    hosts: pulumi.Output[list[str]]
    """The hosts that run nova-compute in this pool."""

    def __init__(
        self, name: str, args: ComputePoolArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        deployment, plan = args.deployment, args.deployment.plan
        if args.pool not in plan.pools:
            raise ValueError(f"no pool {args.pool!r}; the fleet has {', '.join(plan.pools)}")
        super().__init__("novapool:index:ComputePool", name, None, opts)
        deployment.protection.cover(self)
        workload, planned = deployment.pools[args.pool], plan.pools[args.pool].hosts
        self.hosts = pulumi.Output.from_input([h for h in planned if plan.hosts[h].has_our_compute])
        if not workload.secret:
            self._deploy(args, [(workload, None)], [], {})
            return
        values: dict[str, Any] = {key: deployment.secrets[key] for key in workload.secret.needs}
        data: object = UNKNOWN
        fingerprint: Any = UNKNOWN
        if not contains_unknowns(values):
            files = workload.secret.fill(values)
            data, fingerprint = _encoded(files), _digest(json.dumps(files), plan.fleet.name)
        name = _secret_name(deployment, workload, fingerprint)
        manifest = workload.secret.manifest
        secret = manifest | {"metadata": manifest["metadata"] | {"name": name}}
        # Pods that are not replaced go on mounting it, so the runner deletes it after the last.
        mounted = register(
            secret | {"data": pulumi.Output.secret(data)},
            self,
            args.nodes.prerequisites,
            retain=True,
        )
        is_first = not any(step.settled for step in deployment.update.snapshot.record.history)
        # The first release did not retain its Secret, and its pods may outlast this `up`.
        if is_first and secret != manifest and (data := _held(deployment, manifest)):
            register(manifest | {"data": pulumi.Output.secret(data)}, self, retain=True)
        hidden = {CREDENTIALS_ANNOTATION: pulumi.Output.secret(fingerprint)}
        self._deploy(args, [(with_secret(workload, name), None)], [mounted], hidden)


def _held(deployment: Deployment, secret: Mapping[str, Any]) -> object:
    """The Secret's data in the cluster, if it exists."""
    try:
        return (deployment.cluster.get(path_of(dict(secret))) or {}).get("data")
    except CloudError as error:
        stop(unreachable(error))


def _secret_name(deployment: Deployment, workload: Workload, fingerprint: object) -> str:
    """A container reads its Secret at each start, so other values must get another name."""
    snapshot, about = deployment.update.snapshot, workload.daemon_set["metadata"]
    live = (item["spec"] for item in snapshot.daemon_sets)
    specs = (*live, *(revision["data"]["spec"] for revision in snapshot.revisions))
    templates = [
        s["template"] for s in specs if s["template"]["metadata"]["labels"] == about["labels"]
    ]
    for template in templates:
        notes, name = template["metadata"]["annotations"], mounted_secret(template)
        if name and fingerprint in (notes.get(CREDENTIALS_ANNOTATION), UNKNOWN):
            return name
    # No pool's name has a dot, so this is no other pool's Secret.
    taken = ((mounted_secret(template) or "").partition(".")[2] for template in templates)
    number = max((int(suffix or 1) for suffix in taken), default=0) + 1
    return f"{about['name']}.{number}" if templates else str(about["name"])


def _encoded(files: Mapping[str, str]) -> dict[str, str]:
    # The API server never removes a key that was written as `stringData`, nor shows its drift.
    return {name: base64.b64encode(text.encode()).decode() for name, text in files.items()}


@functools.cache
def _digest(credentials: str, salt: str) -> str:
    """Restarts pods when credentials change. Slow, since whoever can read pods can read it."""
    key = hashlib.scrypt(credentials.encode(), salt=salt.encode(), n=2**14, r=8, p=1, dklen=8)
    return key.hex()


Manifest = Mapping[str, Any]
_OWNED = {
    # We own the fields that we write, so a hand edit is drift to repair and not a conflict.
    "pulumi.com/patchForce": "true",
    # The provider's random name for itself is lost with an update that is killed, and fields
    # under a lost name can never be removed.
    "pulumi.com/patchFieldManager": FIELD_MANAGER,
}
# The runner stands in for the provider's wait. Without that wait, a foreground deletion
# would leave the DaemonSet in place, to swallow a pool that comes back under the same name.
_NO_WAIT = {"pulumi.com/skipAwait": "true", "pulumi.com/deletionPropagationPolicy": "background"}
_PLUGIN_VERSION: str = get_version()  # type: ignore[no-untyped-call]


def register(
    manifest: Manifest,
    parent: pulumi.Resource,
    depends_on: Sequence[pulumi.Resource] = (),
    protect: bool | None = None,
    ignore_changes: Sequence[str] = (),
    retain: bool = False,
) -> pulumi.CustomResource:
    """The resource has the object's own name: renaming only one of the two deletes the object."""
    kind, version = manifest["kind"], manifest["apiVersion"]
    annotations = _OWNED | (_NO_WAIT if kind == "DaemonSet" else {})
    # The SDK's typed classes take a second to import and to fill, and the manifest needs none.
    return pulumi.CustomResource(
        f"kubernetes:{version if '/' in version else f'core/{version}'}:{kind}",
        manifest["metadata"]["name"],
        annotated(manifest, annotations),
        opts=pulumi.ResourceOptions(
            parent=parent,
            version=_PLUGIN_VERSION,
            additional_secret_outputs=["data", "stringData"] if kind == "Secret" else None,
            depends_on=list(depends_on),
            protect=protect,
            retain_on_delete=retain or None,
            ignore_changes=list(ignore_changes) or None,
            # The pods of a second DaemonSet would wait for those of the first to go.
            delete_before_replace=True,
        ),
    )


def _stamped(manifest: Manifest) -> dict[str, Any]:
    """A refresh sees a changed digest, where it would overlook a key that the state lacks."""
    text = json.dumps(manifest, sort_keys=True)
    return annotated(manifest, {APPLIED_ANNOTATION: digest({"": text})})


def annotated(manifest: Manifest, annotations: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of an object or pod template, with more annotations."""
    metadata = manifest["metadata"]
    merged = {**metadata.get("annotations", {}), **annotations}
    return {**manifest, "metadata": {**metadata, "annotations": merged}}
