"""Runs scripts in the hosts' libvirt pods, several at a time.

The Kubernetes client's own `stream` has no deadline for connecting, and is not safe in threads.
"""

import json
import ssl
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode

import websocket
from kubernetes.stream import ws_client

from novapool.cloud.cluster import Cluster
from novapool.cloud.connections import CloudError
from novapool.cpu import CpuInputError
from novapool.fleet import Fleet
from novapool.fleet.schema import LibvirtPods
from novapool.render import labels
from novapool.snapshot import LiveNode

_STDOUT, _STDERR, _STATUS = 1, 2, 3

_MAX_BYTES = 32 << 20


class Container(NamedTuple):
    namespace: str
    pod: str
    name: str


def execute(cluster: Cluster, container: Container, command: Sequence[str], seconds: float) -> str:
    """What the command prints. Raises CloudError if it fails or takes longer than `seconds`."""
    try:
        streams = _streams(cluster, container, command, seconds)
    except (TimeoutError, websocket.WebSocketTimeoutException):
        raise CloudError(f"no answer within {seconds:g} s") from None
    except websocket.WebSocketBadStatusException as error:
        hint = "; it needs `get` and `create` on pods/exec" if error.status_code == 403 else ""
        raise CloudError(f"the API answered {error.status_code} to an exec{hint}") from None
    except (OSError, websocket.WebSocketException) as error:
        raise CloudError(f"the exec failed: {error}") from None
    try:
        status = json.loads(streams[_STATUS])
    except ValueError:
        raise CloudError("the connection closed before the command had ended") from None
    if status.get("status") != "Success":
        said = " ".join(streams[_STDERR].decode(errors="replace").split())
        raise CloudError(said[-300:] or status.get("message", "the command failed"))
    return streams[_STDOUT].decode(errors="replace")


def _streams(
    cluster: Cluster, container: Container, command: Sequence[str], seconds: float
) -> dict[int, bytearray]:
    deadline, settings = time.monotonic() + seconds, cluster.configuration
    query = {"container": container.name, "command": command, "stdout": "1", "stderr": "1"}
    url = (
        f"ws{settings.host.rstrip('/').removeprefix('http')}/api/v1/namespaces/"
        f"{container.namespace}/pods/{container.pod}/exec?{urlencode(query, doseq=True)}"
    )
    options: dict[str, Any] = {"header": cluster.credentials(), "timeout": seconds}
    if settings.proxy:
        proxies: Any = ws_client
        options = proxies.websocket_proxycare(options, settings, url, None)
    streams = {channel: bytearray() for channel in (_STDOUT, _STDERR, _STATUS)}
    connection: Any = websocket.WebSocket(sslopt=_tls(settings))
    with closing(connection):
        connection.connect(url, subprotocols=["v4.channel.k8s.io"], redirect_limit=0, **options)
        while (left := deadline - time.monotonic()) > 0:
            connection.settimeout(left)
            try:
                kind, frame = connection.recv_data(control_frame=True)
            except websocket.WebSocketConnectionClosedException:
                return streams
            if kind == websocket.ABNF.OPCODE_CLOSE:
                return streams
            if kind == websocket.ABNF.OPCODE_BINARY and frame and frame[0] in streams:
                streams[frame[0]] += frame[1:]
                if len(streams[frame[0]]) > _MAX_BYTES:
                    raise CloudError(f"the command printed more than {_MAX_BYTES >> 20} MiB")
        connection.shutdown()
    raise TimeoutError


def _tls(settings: Any) -> dict[str, Any]:
    files = {
        "ca_certs": settings.ssl_ca_cert,
        "certfile": settings.cert_file,
        "keyfile": settings.key_file,
        "server_hostname": settings.tls_server_name,
    }
    given = {key: value for key, value in files.items() if value}
    if settings.verify_ssl:
        return given
    return given | {"cert_reqs": ssl.CERT_NONE, "check_hostname": False}


T = TypeVar("T")
Answers = tuple[dict[str, T], dict[str, str]]
"""What each host said, and why the others said nothing."""
Progress = Callable[[int, int], None]
"""Takes how many hosts are done, and of how many."""
NO_POD = "no libvirt pod is running"


@dataclass(frozen=True)
class Limits:
    parallel: int = 16
    seconds: float = 60
    """For each host."""


@dataclass
class LibvirtShell:
    cluster: Cluster | None
    limits: Limits
    containers: dict[str, Container] = field(default_factory=dict)
    """By Node, for the Nodes that are ready and run one."""
    images: dict[str, str] = field(default_factory=dict)
    obstacles: dict[str, str] = field(default_factory=dict)

    @classmethod
    def find(
        cls, cluster: Cluster, fleet: Fleet, nodes: Mapping[str, LiveNode], limits: Limits
    ) -> "LibvirtShell":
        shell = cls(cluster, limits)
        shell.obstacles = {
            name: NO_POD if node.ready else "the Node is NotReady" for name, node in nodes.items()
        }
        own = {labels.FLEET_LABEL: fleet.name, labels.COMPONENT_LABEL: labels.LIBVIRT}
        ours = LibvirtPods(namespace=fleet.namespace, selector=own, container=labels.LIBVIRT)
        ready = {name for name, node in nodes.items() if node.ready}
        only = {"fieldSelector": f"spec.nodeName={min(ready)}"} if len(ready) == 1 else {}
        for source in filter(None, (fleet.spec.discovery.libvirt_pods, ours)):
            for pod in cluster.pods(source.namespace, source.selector, **only):
                node, name = pod["spec"].get("nodeName"), pod["metadata"]["name"]
                running = pod.get("status", {}).get("phase") == "Running"
                images = {c["name"]: c["image"] for c in pod["spec"]["containers"]}
                if running and node in ready and source.container in images:
                    shell.containers[node] = Container(source.namespace, name, source.container)
                    shell.images[node] = images[source.container]
        return shell

    def run(self, node: str, script: str) -> str:
        if self.cluster is None or node not in self.containers:
            raise CloudError(self.obstacles.get(node, "the Node does not exist"))
        # The pod's own limit ends a virsh that hangs; closing the connection would leave it.
        limit = ("timeout", f"{self.limits.seconds + 5:g}")
        command = [*limit, "env", "LC_ALL=C", "sh", "-ec", script]
        return execute(self.cluster, self.containers[node], command, self.limits.seconds)

    def read_all(
        self,
        nodes: Collection[str],
        script: str,
        parse: Callable[[str], T],
        progress: Progress = lambda done, total: None,
    ) -> Answers[T]:
        answers, failures = {}, {}
        pool = ThreadPoolExecutor(self.limits.parallel)
        try:
            asked = {pool.submit(lambda n: parse(self.run(n, script)), n): n for n in nodes}
            for done, future in enumerate(as_completed(asked), 1):
                try:
                    answers[asked[future]] = future.result()
                except (CloudError, CpuInputError) as error:
                    failures[asked[future]] = str(error)
                progress(done, len(asked))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return answers, failures
