"""Providers made from the same connection settings that the live reads use."""

import dataclasses
from typing import Any

import pulumi
import pulumi_kubernetes as k8s
import pulumi_openstack as openstack

from novapool.cloud.connections import KubernetesConnection, OpenStackConnection

_CONFIDENTIAL = ("password", "application_credential_secret")


def kubernetes_provider(
    name: str, connection: KubernetesConnection, opts: pulumi.ResourceOptions | None = None
) -> k8s.Provider:
    # A plain None would save this machine's KUBECONFIG path in the state, for others' refreshes.
    ambient: pulumi.Output[Any] = pulumi.Output.from_input(None)
    return k8s.Provider(
        name,
        kubeconfig=pulumi.Output.secret(connection.kubeconfig)
        if connection.kubeconfig
        else ambient,
        context=connection.context,
        # Without a constant identity, a new API address would replace every DaemonSet.
        cluster_identifier=name,
        enable_config_map_mutable=True,
        enable_secret_mutable=True,
        enable_server_side_apply=True,
        # A refresh reads every Node; the client's default of 50 a second would dominate it.
        kube_client_settings=k8s.KubeClientSettingsArgs(qps=1000, burst=2000),
        opts=opts,
    )


def openstack_provider(
    name: str, connection: OpenStackConnection, opts: pulumi.ResourceOptions | None = None
) -> openstack.Provider:
    login: dict[str, Any] = dataclasses.asdict(connection.login) if connection.login else {}
    for key in _CONFIDENTIAL:
        if login.get(key):
            login[key] = pulumi.Output.secret(login[key])
    return openstack.Provider(
        name,
        # An empty name keeps OS_CLOUD from overriding explicit credentials.
        cloud="" if connection.login else connection.cloud,
        region=connection.region,
        endpoint_type=connection.endpoint_type,
        cacert_file=connection.cacert_file,
        **login,
        opts=pulumi.ResourceOptions.merge(
            opts, pulumi.ResourceOptions(additional_secret_outputs=["applicationCredentialSecret"])
        ),
    )
