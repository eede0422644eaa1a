"""Runs a command in a container, as `kubectl exec` does.

The Kubernetes client's own `stream` has no deadline for connecting, and is not safe in threads.
"""

import json
import ssl
import time
from collections.abc import Sequence
from contextlib import closing
from typing import Any, NamedTuple
from urllib.parse import urlencode

import websocket
from kubernetes.stream import ws_client

from novapool.cloud.cluster import Cluster
from novapool.cloud.connections import CloudError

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
