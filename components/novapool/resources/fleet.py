"""The component for a whole fleet, with its arguments and its providers."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pulumi
import pulumi_kubernetes as k8s
import pulumi_openstack as openstack
from pulumi.runtime.config import is_config_secret
from pydantic.alias_generators import to_snake

from novapool.cloud.connections import (
    CloudError,
    KubernetesConnection,
    OpenStackConnection,
    connections_from,
)
from novapool.cloud.kubeconfig import pinned
from novapool.fleet import Fleet, FleetSpec
from novapool.plan import Plan
from novapool.plan.control_plane import control_plane_needs, to_json
from novapool.resources import pods
from novapool.resources.aggregates import HostAggregates, HostAggregatesArgs
from novapool.resources.deployment import Deployment, Secrets
from novapool.resources.reporting import conclude, stop, unreachable
from novapool.rules.model import Finding

_CONFIDENTIAL = ("password", "application_credential_secret")
_UPSERT = "upsert_existing_objects"


@dataclass(frozen=True, kw_only=True)
class ComputeFleetArgs:
    fleet: FleetSpec | Fleet | Path | str
    """A fleet declared in Python, the path of a YAML or Python fleet file, or a loaded fleet."""
    secrets: Secrets = field(default_factory=dict, repr=False)
    """The values of the secrets that the fleet file names."""
    kubernetes: KubernetesConnection = field(default_factory=KubernetesConnection)
    openstack: OpenStackConnection = field(default_factory=OpenStackConnection)
    protect: bool = True
    """Make `pulumi destroy`, which runs no program and so no guard, refuse."""


class ComputeFleet(pulumi.ComponentResource):
    """Everything that a fleet file describes.

    It makes its providers from the connection settings. With providers of your own in
    `opts.providers`, give the settings that they use: the live reads go by the settings.
    """

    plan: Plan
    nodes: pods.ComputeNodes
    libvirt: pods.Libvirt
    pools: Mapping[str, pods.ComputePool]
    """Empty for a fleet of aggregates only, which has no `nodes` or `libvirt` either."""
    aggregates: HostAggregates
    concluded: pulumi.Output[None]
    """Resolves once the pods are ready and Nova agrees, and fails otherwise."""
    outputs: Mapping[str, pulumi.Input[Any]]
    """A summary for `pulumi.export`, whose size does not grow with the hosts."""

    def __init__(
        self, name: str, args: ComputeFleetArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        deployment = Deployment.prepare(
            args.fleet,
            kubernetes=args.kubernetes,
            openstack=args.openstack,
            secrets=args.secrets,
            protect=args.protect,
        )
        super().__init__("novapool:index:ComputeFleet", name, None, opts)
        deployment.protection.owner = self
        self.plan = plan = deployment.plan
        # Children are named after the fleet, like their objects, and not after this component,
        # so that renaming it deletes nothing.
        prefix = plan.fleet.name
        own = pulumi.ResourceOptions(parent=self)
        providers = [self._openstack(deployment, args.openstack, own)]
        if deployment.has_pods:
            connection = pinned(args.kubernetes, deployment.cluster.configuration)
            providers.append(
                self.get_provider("kubernetes:core/v1:Namespace")
                or kubernetes_provider(f"{prefix}-kubernetes", connection, own)
            )
        child = pulumi.ResourceOptions(parent=self, providers=providers)

        self.pools = {}
        workloads = self._pods(deployment, child) if deployment.has_pods else []
        after = [workload.daemon_set for workload in workloads]
        in_nova = HostAggregatesArgs(deployment=deployment, after=after, conclude=False)
        self.aggregates = HostAggregates(prefix, in_nova, child)
        deployment.protection.lock()
        # Together, so that one stalled pool neither hides another nor cuts the aggregates short.
        outcomes = pulumi.Output.all(*(part.outcome for part in workloads), self.aggregates.outcome)
        self.concluded = conclude(outcomes.apply(lambda found: _released(deployment, found)))

        self.outputs = {
            "namespace": self.nodes.namespace if deployment.has_pods else None,
            "pools": {key: len(pool.hosts) for key, pool in plan.pools.items()},
            "groups": {key: len(hosts) for key, hosts in plan.groups.items()},
            "zones": {key: len(hosts) for key, hosts in plan.zones.items()},
            "aggregates": self.aggregates.ids,
            "flavors": self.aggregates.flavor_ids,
            "control_plane": to_json(control_plane_needs(plan)),
            "waiting": self.aggregates.waiting,
        }
        self.register_outputs(self.outputs)

    def _openstack(
        self, deployment: Deployment, given: OpenStackConnection, opts: pulumi.ResourceOptions
    ) -> pulumi.ProviderResource:
        if own := self.get_provider("openstack:compute/aggregateV2:AggregateV2"):
            return own
        try:
            # Whatever cloud the shell names at a `refresh` or a `destroy`, only this Nova is asked.
            settings: dict[str, Any] = {
                "endpoint_overrides": {"compute": deployment.nova.endpoint()}
            }
            if given.login and given.login.tenant_name:
                settings["tenant_id"] = deployment.nova.project()  # Or OS_PROJECT_ID would win.
        except CloudError as error:
            stop(unreachable(error))
        return openstack_provider(f"{self.plan.fleet.name}-openstack", given, opts, **settings)

    def _pods(
        self, deployment: Deployment, opts: pulumi.ResourceOptions
    ) -> list[pods.Libvirt | pods.ComputePool]:
        prefix = self.plan.fleet.name
        self.nodes = pods.ComputeNodes(prefix, pods.ComputeNodesArgs(deployment=deployment), opts)
        shared: dict[str, Any] = {"deployment": deployment, "nodes": self.nodes, "conclude": False}
        self.libvirt = pods.Libvirt(prefix, pods.LibvirtArgs(**shared), opts)
        self.pools = {
            name: pods.ComputePool(
                f"{prefix}-{pool.id}", pods.ComputePoolArgs(pool=name, **shared), opts
            )
            for name, pool in self.plan.pools.items()
        }
        return [self.libvirt, *self.pools.values()]


def _released(deployment: Deployment, outcomes: Sequence[list[Finding]]) -> list[Finding]:
    deployment.runner.release()
    return [finding for outcome in outcomes for finding in outcome]


def args_from_config(config: pulumi.Config) -> ComputeFleetArgs:
    """Takes `fleet`, `protect` and the secrets from `config`, and the connections from the
    providers' own settings (`kubernetes:kubeconfig`, `openstack:cloud` and so on)."""
    fleet = config.get("fleet")
    if not fleet:
        stop(["the stack names no fleet file: run `pulumi config set fleet PATH`"])
    try:
        kubernetes, openstack = connections_from(provider_setting)
    except ValueError as error:
        stop([error])
    return ComputeFleetArgs(
        fleet=fleet,
        secrets=_ConfigSecrets(config),
        kubernetes=kubernetes,
        openstack=openstack,
        protect=config.get_bool("protect") is not False,
    )


class _ConfigSecrets(Mapping[str, str]):
    """Looks up the secrets that the fleet asks for; a stack's keys cannot be listed.

    The values are plain, so that an unusable one stops the program before it registers anything.
    The components mark them secret wherever they pass them on.
    """

    def __init__(self, config: pulumi.Config) -> None:
        self._config = config

    def __getitem__(self, name: str) -> str:
        if (value := _secret(self._config, name)) is None:
            raise KeyError(name)
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(())

    def __len__(self) -> int:
        return 0


def _secret(config: pulumi.Config, name: str) -> str | None:
    value, key = config.get(name), config.full_key(name)
    if value is not None and not is_config_secret(key):
        stop([f"{key} is stored in plain text: set it again with `pulumi config set --secret`"])
    return value


def provider_setting(key: str) -> str | None:
    provider, _, name = key.partition(":")
    config = pulumi.Config(provider)
    confidential = to_snake(name) in _CONFIDENTIAL
    return _secret(config, name) if confidential else config.get(name)


def kubernetes_provider(
    name: str, connection: KubernetesConnection, opts: pulumi.ResourceOptions | None = None
) -> k8s.Provider:
    # A plain None would save this machine's KUBECONFIG path in the state, for others' refreshes.
    ambient: pulumi.Output[Any] = pulumi.Output.from_input(None)
    kubeconfig = pulumi.Output.secret(connection.kubeconfig) if connection.kubeconfig else ambient
    # From 4.29 the provider fails on an object that exists, as one does after a killed `up`.
    upsert: dict[str, Any] = {_UPSERT: True} if hasattr(k8s.ProviderArgs, _UPSERT) else {}
    return k8s.Provider(
        name,
        kubeconfig=kubeconfig,
        context=connection.context,
        # Without a constant identity, a new API address would replace every DaemonSet.
        cluster_identifier=name,
        enable_config_map_mutable=True,
        enable_secret_mutable=True,
        enable_server_side_apply=True,
        kube_client_settings=k8s.KubeClientSettingsArgs(qps=1000, burst=2000),
        **upsert,
        opts=opts,
    )


def openstack_provider(
    name: str,
    connection: OpenStackConnection,
    opts: pulumi.ResourceOptions | None = None,
    **settings: Any,
) -> openstack.Provider:
    """`settings` are further arguments of the provider."""
    login: dict[str, Any] = dataclasses.asdict(connection.login) if connection.login else {}
    for key in _CONFIDENTIAL:
        if login.get(key):
            login[key] = pulumi.Output.secret(login[key])
    hidden = pulumi.ResourceOptions(additional_secret_outputs=["applicationCredentialSecret"])
    return openstack.Provider(
        name,
        # With None, the shell's OS_CLOUD would be saved in the state.
        cloud="" if connection.login else connection.cloud,
        region=connection.region,
        endpoint_type=connection.endpoint_type,
        cacert_file=connection.cacert_file,
        cert=connection.cert,
        key=connection.key,
        insecure=connection.insecure or None,
        **(login | settings),
        opts=pulumi.ResourceOptions.merge(opts, hidden),
    )
