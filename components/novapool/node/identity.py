"""Reads who this host is from its Node, and writes Nova's host name and traits."""

from __future__ import annotations

import json
import os
import re

from . import layout
from .kube_api import Api, ApiError
from .pod import Failure, NotYet, Pod, say

_PATTERNS = {
    layout.SERVICE_ANNOTATION: r"[A-Za-z0-9._-]{1,255}",
    layout.GROUP_TRAIT_ANNOTATION: r"CUSTOM_[A-Z0-9_]{1,248}",
    layout.COMPUTE_ID_ANNOTATION: r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
}


def run(pod: Pod, pool_trait: str, api_server: str | None = None) -> None:
    node, api = os.environ["NODE_NAME"], Api(pod, api_server)
    annotations = pod.retry(lambda: _read_annotations(api, node), 120)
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
    pod.write(layout.SERVICE, host)
    pod.write(layout.PINNED_ID, annotations.get(layout.COMPUTE_ID_ANNOTATION, ""))
    pod.write(layout.ACKNOWLEDGED, annotations.get(layout.ACKNOWLEDGED_ANNOTATION, ""))
    pod.write(layout.REGISTERS, annotations.get(layout.REGISTERS_ANNOTATION, ""))
    say(f"Node {node} is Nova's host {host}, with the traits {', '.join(traits)}")


def _read_annotations(api: Api, node: str) -> dict[str, str]:
    try:
        metadata = api.call("GET", f"/api/v1/nodes/{node}").get("metadata", {})
    except ApiError as error:
        hint = "; the ServiceAccount needs `get` on nodes" if error.status == 403 else ""
        raise NotYet(f"cannot read Node {node} from {api.server}: {error}{hint}") from None
    annotations: dict[str, str] = metadata.get("annotations", {})
    if layout.SERVICE_ANNOTATION not in annotations:
        raise NotYet(f"Node {node} has no annotation {layout.SERVICE_ANNOTATION}; run `pulumi up`")
    return annotations
