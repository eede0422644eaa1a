"""Reads who this host is from its Node, and writes Nova's host name and traits."""

from __future__ import annotations

import http.client
import json
import os
import re
import ssl
import urllib.parse

from . import layout
from .pod import Failure, NotYet, Pod, say

_PATTERNS = {
    layout.SERVICE_ANNOTATION: r"[A-Za-z0-9._-]{1,255}",
    layout.GROUP_TRAIT_ANNOTATION: r"CUSTOM_[A-Z0-9_]{1,248}",
    layout.COMPUTE_ID_ANNOTATION: r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
}


def run(pod: Pod, pool_trait: str, api_server: str | None = None) -> None:
    node, server = os.environ["NODE_NAME"], api_server or _cluster_address()
    annotations = pod.retry(lambda: _read_annotations(pod, server, node), 120)
    for key, pattern in _PATTERNS.items():
        if key in annotations and not re.fullmatch(pattern, annotations[key]):
            raise Failure(f"Node {node} has a malformed annotation {key}; run `pulumi up`")

    host = annotations[layout.SERVICE_ANNOTATION]
    group_trait = annotations.get(layout.GROUP_TRAIT_ANNOTATION)
    traits = [pool_trait, group_trait] if group_trait else [pool_trait]
    provider = {"identification": {"uuid": "$COMPUTE_NODE"}, "traits": {"additional": traits}}
    document = {"meta": {"schema_version": "1.0"}, "providers": [provider]}
    pod.write(f"{layout.FRAGMENTS}/host.conf", f"[DEFAULT]\nhost = {host}\n")
    pod.write(f"{layout.PROVIDERS}/novapool.yaml", json.dumps(document, indent=2) + "\n")
    pod.write(layout.PINNED_ID, annotations.get(layout.COMPUTE_ID_ANNOTATION, ""))
    say(f"Node {node} is Nova's host {host}, with the traits {', '.join(traits)}")


def _cluster_address() -> str:
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    if not host:
        raise Failure("the kubelet named no Kubernetes API; set kubernetes.api_server")
    port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    return f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"


def _read_annotations(pod: Pod, server: str, node: str) -> dict[str, str]:
    access, url = pod.path(layout.API_ACCESS), urllib.parse.urlsplit(server)
    trust = ssl.create_default_context(cafile=access / "ca.crt")
    headers = {"Authorization": f"Bearer {(access / 'token').read_text().strip()}"}
    problem = f"cannot read Node {node} from {server}"
    connection = http.client.HTTPSConnection(url.netloc, timeout=10, context=trust)
    try:
        connection.request("GET", f"{url.path.rstrip('/')}/api/v1/nodes/{node}", headers=headers)
        response = connection.getresponse()
        if response.status != 200:
            hint = "; the ServiceAccount needs `get` on nodes" if response.status == 403 else ""
            raise NotYet(f"{problem}: HTTP {response.status}{hint}")
        annotations: dict[str, str] = json.load(response)["metadata"].get("annotations", {})
    except (OSError, ValueError, KeyError, http.client.HTTPException) as error:
        raise NotYet(f"{problem}: {error}") from None
    finally:
        connection.close()
    if layout.SERVICE_ANNOTATION not in annotations:
        raise NotYet(f"Node {node} has no annotation {layout.SERVICE_ANNOTATION}; run `pulumi up`")
    return annotations
