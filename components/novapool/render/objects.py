"""What all Kubernetes objects have in common."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

Manifest = dict[str, Any]


def manifest(
    api_version: str,
    kind: str,
    name: str,
    namespace: str | None,
    labels: Mapping[str, str],
    **body: Any,
) -> Manifest:
    scope = {"namespace": namespace} if namespace else {}
    metadata = {"name": name, **scope, "labels": dict(labels)}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def digest(files: Mapping[str, str]) -> str:
    return hashlib.sha256(json.dumps(files, sort_keys=True).encode()).hexdigest()[:32]
