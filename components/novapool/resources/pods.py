"""The components for the Kubernetes side: the Nodes, libvirt and each pool's nova-compute."""

import base64
import datetime
import functools
import hashlib
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pulumi
import pulumi_kubernetes as k8s
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic.alias_generators import to_snake

from novapool.cloud.connections import CloudError
from novapool.cloud.waits import RolloutWait
from novapool.impact.deployed import replaced
from novapool.render import Workload, render_base, render_libvirt, render_node
from novapool.render.authority import render_guest_ca
from novapool.render.labels import CREDENTIALS_ANNOTATION
from novapool.resources.deployment import Deployment, WaitingArgs
from novapool.resources.outputs import resolved
from novapool.resources.reporting import Outcome, conclude, log_findings, unreachable
from novapool.rules.model import Finding


@dataclass(frozen=True, kw_only=True)
class ComputeNodesArgs:
    deployment: Deployment


class ComputeNodes(pulumi.ComponentResource):
    """Labels the Nodes that exist. They stay here when a host changes pool, so a move is one
    update of one label."""

    namespace: pulumi.Output[str]
    labelled: pulumi.Output[list[str]]
    """The hosts that have a Node."""

    def __init__(
        self, name: str, args: ComputeNodesArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("novapool:index:ComputeNodes", name, None, opts)
        plan, snapshot = args.deployment.plan, args.deployment.update.snapshot
        if not snapshot.has_cluster:
            raise ValueError("this component needs a Deployment prepared with `kubernetes`")
        self._base: list[pulumi.Resource] = []
        for manifest in render_base(plan):
            self._base.append(register(manifest, self, self._base))
        # Patching a Node that does not exist would create an empty one.
        self._patches = {
            host.name: patch_node(render_node(plan, host), plan.fleet.name, self)
            for host in plan.hosts.values()
            if host.managed and host.node in snapshot.nodes
        }
        self.namespace = pulumi.Output.from_input(plan.fleet.namespace)
        self.labelled = pulumi.Output.from_input(list(self._patches))
        self.register_outputs({"namespace": self.namespace})

    def prerequisites(self, hosts: Iterable[str] = ()) -> list[pulumi.Resource]:
        """What must exist before pods run on these hosts."""
        return [*self._base, *(self._patches[host] for host in hosts if host in self._patches)]


class _DaemonSetComponent(pulumi.ComponentResource):
    daemon_set: pulumi.CustomResource
    daemon_set_name: pulumi.Output[str]
    outcome: Outcome

    def _await_pods(self, args: WaitingArgs, workload: Workload, hosts: Sequence[str]) -> None:
        name = workload.daemon_set["metadata"]["name"]
        self.daemon_set_name = pulumi.Output.from_input(name)
        self.outcome = await_rollout(args.deployment, self.daemon_set, name, hosts)
        if args.conclude:
            conclude(self.outcome)
        self.register_outputs({"daemonSet": self.daemon_set_name})


@dataclass(frozen=True, kw_only=True)
class LibvirtArgs(WaitingArgs):
    nodes: ComputeNodes
    protect: bool = True
    """`pulumi destroy` runs no program and so no guard; this makes it refuse."""


class Libvirt(_DaemonSetComponent):
    def __init__(
        self, name: str, args: LibvirtArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("novapool:index:Libvirt", name, None, opts)
        plan, update = args.deployment.plan, args.deployment.update
        workload = render_libvirt(plan)
        config = register(workload.config_map, self, args.nodes.prerequisites())
        # Every run offers a new CA, and the engine takes it only while the Secret does not exist.
        files = {file: pem.decode() for file, pem in new_authority().items()}
        secret = {**render_guest_ca(plan.fleet), "data": pulumi.Output.secret(_encoded(files))}
        authority = register(secret, self, args.nodes.prerequisites(), ignore_changes=["data"])
        needs = [config, authority, *args.nodes.prerequisites(plan.hosts)]
        # The guard has let such a replacement through.
        is_replaced = replaced(update.snapshot.deployed, update.wanted, None)
        protect = args.protect and plan.fleet.manages_pods and not is_replaced
        self.daemon_set = register(workload.daemon_set, self, needs, protect)
        self._await_pods(args, workload, [h.name for h in plan.hosts.values() if h.managed])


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
        stuck = deployment.update.stuck_pods.get(args.pool, 0)
        workload = deployment.pools[args.pool]
        hosts = [host for host in plan.pools[args.pool].hosts if plan.hosts[host].has_our_compute]

        # The DaemonSet names these literally: with an output of theirs in its spec, a provider
        # that replaces a changed ConfigMap would replace the DaemonSet too.
        mounted = [register(workload.config_map, self, args.nodes.prerequisites())]
        spec = dict(workload.daemon_set["spec"])
        if workload.secret:
            secrets = deployment.secrets
            values = {key: pulumi.Output.secret(secrets[key]) for key in workload.secret.needs}
            confidential: pulumi.Output[dict[str, str]] = resolved(values)
            data = confidential.apply(workload.secret.fill)
            secret = {**workload.secret.manifest, "data": data.apply(_encoded)}
            mounted.append(register(secret, self, args.nodes.prerequisites()))
            digest = data.apply(lambda files: _digest(json.dumps(files), plan.fleet.name))
            spec["template"] = annotated(spec["template"], {CREDENTIALS_ANNOTATION: digest})
        spec["updateStrategy"] = _widened(spec["updateStrategy"], stuck, len(hosts))
        needs = mounted + args.nodes.prerequisites(hosts)
        self.daemon_set = register({**workload.daemon_set, "spec": spec}, self, needs)
        self.hosts = pulumi.Output.from_input(hosts)
        self._await_pods(args, workload, hosts)


def _encoded(files: Mapping[str, str]) -> dict[str, str]:
    # The API server never removes a key that was written as `stringData`, nor shows its drift.
    return {name: base64.b64encode(text.encode()).decode() for name, text in files.items()}


@functools.cache
def _digest(credentials: str, salt: str) -> str:
    """Restarts pods when credentials change. Slow, since whoever can read pods can read it."""
    key = hashlib.scrypt(credentials.encode(), salt=salt.encode(), n=2**14, r=8, p=1, dklen=8)
    return key.hex()


def _widened(strategy: Mapping[str, Any], stuck: int, hosts: int) -> Mapping[str, Any]:
    """A pod on a dead Node uses up the budget for ever, which would stall the rest of the pool."""
    if not stuck or strategy["type"] != "RollingUpdate":
        return strategy
    budget = strategy["rollingUpdate"]["maxUnavailable"]
    if isinstance(budget, str):
        budget = math.ceil(int(budget.removesuffix("%")) * (hosts - stuck) / 100) or 1
    return {**strategy, "rollingUpdate": {"maxUnavailable": budget + stuck}}


_CA_LIFETIME = datetime.timedelta(days=30 * 365)
# For nodes whose clocks are behind that of the machine that runs `up`.
_CA_BACKDATED = datetime.timedelta(days=365)


def new_authority() -> dict[str, bytes]:
    """The CA that signs QEMU's certificates."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=novapool CA for guests")
    now = datetime.datetime.now(datetime.UTC)
    usage = x509.KeyUsage(
        key_cert_sign=True,
        crl_sign=False,
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    serial = x509.random_serial_number()
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), serial, now - _CA_BACKDATED, now + _CA_LIFETIME
        )
        .add_extension(x509.BasicConstraints(ca=True, path_length=1), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    return {
        "ca.crt": certificate.public_bytes(pem),
        "ca.key": key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain),
    }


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
    nodes = {plan.hosts[host].node: host for host in deployment.update.awaited(hosts)}
    before = deployment.update.snapshot.deployed.nodes_of(name)
    alone = len(nodes) == len(hosts) and nodes.keys() >= before
    rollout = RolloutWait(deployment.cluster, plan.fleet.namespace, name, nodes, alone)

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
