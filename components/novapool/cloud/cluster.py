"""The Kubernetes API."""

import json
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, Literal

import urllib3
from kubernetes import client

from novapool.cloud.connections import CloudError, KubernetesConnection
from novapool.cloud.kubeconfig import configuration
from novapool.render.labels import COMPONENT_LABEL, FLEET_LABEL, ROSTER
from novapool.render.roster import Entry, entries_in, is_mark, node_metadata
from novapool.snapshot import LiveNode
from novapool.snapshot.pods import DaemonPod, Json, daemon_pods, is_observed, is_ready

_TIMEOUT = urllib3.Timeout(connect=10, read=60)
# About a minute. A POST is repeated only if no connection was made.
_RETRIES = urllib3.Retry(
    11,
    backoff_factor=0.25,
    backoff_max=8,
    read=8,
    status_forcelist=(429, 500, 502, 503, 504),
    allowed_methods=("GET", "PUT", "PATCH", "DELETE"),
    raise_on_status=False,
)
# An API that has never answered is more likely misnamed than away.
_FIRST_RETRIES = _RETRIES.new(connect=2, read=2, other=0)
_MANAGER = "novapool-cli"
_CONTROLLER_SECONDS = 60


class WriteConflict(CloudError):
    """The object exists already, or has changed since it was read."""


class Cluster:
    """The client's configuration and connection pool, without its typed classes, which take
    seconds to import and to fill for a thousand nodes."""

    now = ""
    """The API server's time at its last answer, as Kubernetes writes times."""

    def __init__(self, connection: KubernetesConnection) -> None:
        self.configuration = configuration(connection)
        self.configuration.connection_pool_maxsize = 64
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

    def apply(self, manifest: Json, manager: str) -> Json:
        """Takes these fields over, and gives up the others that the manager had."""
        headers = {"Content-Type": "application/apply-patch+yaml"}
        path = f"{path_of(manifest)}?fieldManager={manager}&force=true"
        if (applied := self._request("PATCH", path, headers, json.dumps(manifest))) is None:
            raise CloudError(f"the namespace of {path_of(manifest)} is gone")
        return applied

    def mark(self, node: LiveNode, fleet: str, entry: Entry | None) -> LiveNode:
        """Leaves on the Node exactly the entry's labels and annotations. With its uid, the API
        server refuses a Node that has been deleted, where it would create an empty one."""
        wanted = node_metadata(fleet, entry)
        about = {"name": node.name, "uid": node.uid}
        manifest = {"apiVersion": "v1", "kind": "Node", "metadata": about | wanted}
        held = self.apply(manifest, node_manager(fleet))
        # What is left comes from a person, an earlier release or a fleet that has been destroyed.
        left = {
            part: {k: None for k in held["metadata"].get(part, ()) if is_mark(k) and k not in asked}
            for part, asked in wanted.items()
        }
        if any(left.values()):
            held = self.send("PATCH", path_of(manifest), {"metadata": left}) or held
        return _node(held)

    def identity(self) -> str:
        """It lasts as long as the cluster, whatever its address."""
        found = self.get("/api/v1/namespaces/kube-system")
        if found is None:
            raise CloudError(f"{self.configuration.host} is not the API of a Kubernetes cluster")
        return str(found["metadata"]["uid"])

    def _request(
        self, method: str, path: str, headers: Json, body: str | None = None, **options: Any
    ) -> Json | None:
        host, retries = (
            self.configuration.host.rstrip("/"),
            _RETRIES if self.now else _FIRST_RETRIES,
        )
        try:
            response = self._pool.request(
                method,
                host + path,
                body=body,
                headers=headers | self.credentials(),
                timeout=_TIMEOUT,
                # A fault of TLS counts as `other`, and can come after the request has arrived.
                retries=retries.new(other=0) if method == "POST" else retries,
                **options,
            )
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", None) or error
            raise CloudError(f"cannot reach the Kubernetes API at {host}: {cause}") from None
        if date := response.headers.get("Date"):
            self.now = f"{parsedate_to_datetime(date):%Y-%m-%dT%H:%M:%SZ}"
        if response.status == 404:
            return None
        if response.status >= 300:
            raise (WriteConflict if response.status == 409 else CloudError)(
                f"the Kubernetes API at {host} answered {response.status} {response.reason} "
                f"to {method} {path.partition('?')[0]}"
            )
        try:
            found: Json = json.loads(response.data)
        except ValueError:
            raise CloudError(
                f"the answer of {host} to {path.partition('?')[0]} is not JSON"
            ) from None
        return found

    def items(self, path: str, **query: str) -> Iterator[Json]:
        """Every object of a collection, over all its pages."""
        query["limit"] = "500"
        while page := self.get(path, **query):
            yield from page["items"]
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]
        # An empty collection has a page too, so this must not read as "there are none".
        raise CloudError(f"the Kubernetes API answered 404 Not Found to GET {path}")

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

    def observed_daemon_sets(self, fleet: str, namespace: str) -> list[Json]:
        """Once their controller has seen the last change. Until then, old pods pass for new."""
        deadline = time.monotonic() + _CONTROLLER_SECONDS
        while not all(map(is_observed, found := self.daemon_sets(fleet, namespace))):
            if time.monotonic() > deadline:
                raise CloudError("the DaemonSet controller has not acted on the last change")
            time.sleep(0.3)
        return found

    def config_maps(self, namespace: str, selector: str) -> list[Json]:
        path = f"/api/v1/namespaces/{namespace}/configmaps"
        return list(self.items(path, labelSelector=selector))

    def rosters(self, fleet: str, namespace: str) -> dict[str, Entry]:
        """What the pools' lists of hosts ask for, by Node."""
        selector = _selector({FLEET_LABEL: fleet, COMPONENT_LABEL: ROSTER})
        return entries_in(self.config_maps(namespace, selector))

    def revisions(self, namespace: str, labels: Mapping[str, str]) -> Iterator[Json]:
        path = f"/apis/apps/v1/namespaces/{namespace}/controllerrevisions"
        return self.items(path, labelSelector=_selector(labels))

    def daemon_pods(
        self, daemon_set: Json, nodes: Collection[str], **query: str
    ) -> dict[str, DaemonPod]:
        """`query` narrows the list of pods."""
        namespace = daemon_set["metadata"]["namespace"]
        labels = daemon_set["spec"]["selector"]["matchLabels"]
        pods = self.pods(namespace, labels, **query) if nodes else ()
        return daemon_pods(daemon_set, self.revisions(namespace, labels), pods, nodes)


def path_of(manifest: Json) -> str:
    metadata, version = manifest["metadata"], manifest["apiVersion"]
    root = "/api/v1" if version == "v1" else f"/apis/{version}"
    scope = f"/namespaces/{metadata['namespace']}" if metadata.get("namespace") else ""
    return f"{root}{scope}/{manifest['kind'].lower()}s/{metadata['name']}"


def node_manager(fleet: str) -> str:
    """Not that of an earlier release's NodePatches, whose deletion gives up their fields."""
    return f"novapool-hosts/{fleet}"


def _selector(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def _node(item: Json) -> LiveNode:
    metadata = item["metadata"]
    labels, annotations = metadata.get("labels", {}), metadata.get("annotations", {})
    machine = item.get("status", {}).get("nodeInfo", {})
    kernel, boot = machine.get("kernelVersion") or None, machine.get("bootID", "")
    managers = tuple(fields["manager"] for fields in metadata.get("managedFields", ()))
    name, uid = metadata["name"], metadata.get("uid", "")
    return LiveNode(name, is_ready(item), labels, annotations, kernel, uid, managers, boot)


Role = Literal["libvirt", "nova-compute"]
_LIBVIRT_CONTAINERS = ("libvirt", "libvirtd", "virtqemud", "nova-libvirt")

# Up to here, a request per Node is cheaper than a list of all pods.
FEW_NODES = 20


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
    few, others = len(nodes) <= FEW_NODES, f"!{FLEET_LABEL}"
    # The API server's cache knows pods by their Node, where etcd would have to read them all.
    query = {"labelSelector": others, **({"resourceVersion": "0"} if few else {})}
    for fields in [f"{alive},spec.nodeName={node}" for node in nodes] if few else [alive]:
        for pod in cluster.items("/api/v1/pods", fieldSelector=fields, **query):
            spec = pod["spec"]
            on_host = any("hostPath" in volume for volume in spec.get("volumes", ()))
            is_asked_for = on_host and spec.get("nodeName") in nodes
            for container in spec["containers"] if is_asked_for else ():
                if container["name"] in _LIBVIRT_CONTAINERS:
                    yield ForeignPod("libvirt", pod, container)
                elif container["name"] == "nova-compute":
                    yield ForeignPod("nova-compute", pod, container)
