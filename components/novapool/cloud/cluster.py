"""The Kubernetes API."""

import json
import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import urllib3
import yaml
from kubernetes import client, config

from novapool.cloud.connections import CloudError, KubernetesConnection
from novapool.render.labels import FLEET_LABEL
from novapool.snapshot import LiveNode
from novapool.snapshot.pods import DaemonPod, Json, daemon_pods, is_ready

_TIMEOUT = urllib3.Timeout(connect=10, read=60)
_RETRIES = urllib3.Retry(3, backoff_factor=0.3, status_forcelist=(429, 502, 503, 504))
_MANAGER = "novapool-cli"


class WriteConflict(CloudError):
    """The object exists already, or has changed since it was read."""


class Cluster:
    """The client's configuration and connection pool, without its typed classes, which take
    seconds to import and to fill for a thousand nodes."""

    def __init__(self, connection: KubernetesConnection) -> None:
        self.configuration = _configuration(connection)
        api: Any = client.ApiClient(self.configuration)
        self._pool = api.rest_client.pool_manager

    def credentials(self) -> dict[str, str]:
        """The headers of a request. Asking renews a token that has expired."""
        settings = self.configuration.auth_settings().values()
        return {auth["key"]: auth["value"] for auth in settings if auth["value"]}

    def get(self, path: str, **query: str) -> Json | None:
        """The object at an API path, or None if there is none."""
        return self._request("GET", path, {}, fields=query)

    def send(self, method: str, path: str, body: Json) -> Json | None:
        """Create, replace, merge into or delete an object. None if the path does not exist."""
        kind = "merge-patch+json" if method == "PATCH" else "json"
        headers = {"Content-Type": f"application/{kind}"}
        return self._request(method, f"{path}?fieldManager={_MANAGER}", headers, json.dumps(body))

    def _request(
        self, method: str, path: str, headers: Json, body: str | None = None, **options: Any
    ) -> Json | None:
        host = self.configuration.host.rstrip("/")
        try:
            response = self._pool.request(
                method,
                host + path,
                body=body,
                headers=headers | self.credentials(),
                timeout=_TIMEOUT,
                retries=_RETRIES,
                **options,
            )
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", None) or error
            raise CloudError(f"cannot reach the Kubernetes API at {host}: {cause}") from None
        if response.status == 404:
            return None
        if response.status >= 300:
            raise (WriteConflict if response.status == 409 else CloudError)(
                f"the Kubernetes API at {host} answered {response.status} {response.reason} "
                f"to {method} {path.partition('?')[0]}"
            )
        found: Json = json.loads(response.data)
        return found

    def items(self, path: str, **query: str) -> Iterator[Json]:
        """Every object of a collection, over all its pages."""
        query["limit"] = "500"
        while page := self.get(path, **query):
            yield from page["items"]
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    def nodes(self) -> dict[str, LiveNode]:
        return {node.name: node for node in map(_node, self.items("/api/v1/nodes"))}

    def node(self, name: str) -> LiveNode | None:
        found = self.get(f"/api/v1/nodes/{name}")
        return _node(found) if found else None

    def pods(self, namespace: str, labels: Mapping[str, str], **query: str) -> Iterator[Json]:
        path = f"/api/v1/namespaces/{namespace}/pods"
        return self.items(path, labelSelector=_selector(labels), **query)

    def daemon_sets(self, fleet: str, namespace: str | None = None) -> list[Json]:
        """A fleet's, in one namespace or in all."""
        path = f"/apis/apps/v1{f'/namespaces/{namespace}' if namespace else ''}/daemonsets"
        return list(self.items(path, labelSelector=f"{FLEET_LABEL}={fleet}"))

    def daemon_pods(
        self, daemon_set: Json, nodes: Collection[str], **query: str
    ) -> dict[str, DaemonPod]:
        """`query` narrows the list of pods."""
        namespace = daemon_set["metadata"]["namespace"]
        labels = daemon_set["spec"]["selector"]["matchLabels"]
        path = f"/apis/apps/v1/namespaces/{namespace}/controllerrevisions"
        revisions = self.items(path, labelSelector=_selector(labels))
        return daemon_pods(daemon_set, revisions, self.pods(namespace, labels, **query), nodes)


def _selector(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def _node(item: Json) -> LiveNode:
    metadata = item["metadata"]
    labels, annotations = metadata.get("labels", {}), metadata.get("annotations", {})
    kernel = item.get("status", {}).get("nodeInfo", {}).get("kernelVersion") or None
    return LiveNode(metadata["name"], is_ready(item), labels, annotations, kernel)


def _configuration(connection: KubernetesConnection) -> Any:
    loaders: Any = config
    settings = client.Configuration()
    options = {"context": connection.context, "client_configuration": settings}
    source = connection.kubeconfig or os.environ.get("KUBECONFIG")
    try:
        if source and ("\n" in source or source.lstrip().startswith("{")):
            loaders.load_kube_config_from_dict(yaml.safe_load(source), **options)
        elif source or (Path.home() / ".kube/config").exists():
            loaders.load_kube_config(source, persist_config=False, **options)
        elif "KUBERNETES_SERVICE_HOST" in os.environ:
            loaders.load_incluster_config(settings)
        else:
            raise CloudError("no kubeconfig: set KUBECONFIG or the stack's kubernetes:kubeconfig")
    except (yaml.YAMLError, config.ConfigException, OSError, TypeError, ValueError) as error:
        # These errors can quote the kubeconfig, tokens included.
        which = f" with the context {connection.context!r}" if connection.context else ""
        raise CloudError(
            f"the kubeconfig is missing or cannot be used{which} ({type(error).__name__}); "
            "`kubectl get nodes` with the same file shows why"
        ) from None
    return settings


Role = Literal["libvirt", "nova-compute"]
_LIBVIRT_CONTAINERS = ("libvirt", "libvirtd", "virtqemud", "nova-libvirt")

# Up to here, a request per Node is cheaper than a list of every pod in the cluster.
_FEW_NODES = 20


@dataclass(frozen=True)
class ForeignPod:
    role: Role
    pod: Json
    container: Json

    @property
    def node(self) -> str:
        return str(self.pod["spec"]["nodeName"])

    @property
    def namespace(self) -> str:
        return str(self.pod["metadata"]["namespace"])

    @property
    def owner(self) -> str:
        """The DaemonSet, or else the pod itself, as `namespace/name`."""
        metadata = self.pod["metadata"]
        return f"{self.namespace}/{(metadata.get('ownerReferences') or [metadata])[0]['name']}"


def foreign_pods(cluster: Cluster, nodes: Collection[str]) -> Iterator[ForeignPod]:
    """They are known by their containers' names, and by mounting something of the node's."""
    alive = "status.phase!=Succeeded,status.phase!=Failed"
    few, others = len(nodes) <= _FEW_NODES, f"!{FLEET_LABEL}"
    for fields in [f"{alive},spec.nodeName={node}" for node in nodes] if few else [alive]:
        for pod in cluster.items("/api/v1/pods", fieldSelector=fields, labelSelector=others):
            spec = pod["spec"]
            on_host = any("hostPath" in volume for volume in spec.get("volumes", ()))
            is_asked_for = on_host and spec.get("nodeName") in nodes
            for container in spec["containers"] if is_asked_for else ():
                if container["name"] in _LIBVIRT_CONTAINERS:
                    yield ForeignPod("libvirt", pod, container)
                elif container["name"] == "nova-compute":
                    yield ForeignPod("nova-compute", pod, container)
