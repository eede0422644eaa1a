"""Calls the Kubernetes API with the container's token."""

from __future__ import annotations

import http.client
import json
import os
import ssl
import urllib.parse
from typing import Any

from . import layout
from .pod import Failure, Pod


class ApiError(Exception):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, pod: Pod, server: str | None) -> None:
        self._access = pod.path(layout.API_ACCESS)
        self.server = server or _cluster_address()

    def call(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        url = urllib.parse.urlsplit(self.server)
        trust = ssl.create_default_context(cafile=self._access / "ca.crt")
        # Read for each call, because the kubelet replaces it.
        token = (self._access / "token").read_text().strip()
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        payload = None if body is None else json.dumps(body)
        connection = http.client.HTTPSConnection(url.netloc, timeout=15, context=trust)
        try:
            connection.request(method, url.path.rstrip("/") + path, payload, headers)
            response = connection.getresponse()
            if response.status >= 300:
                message = f"HTTP {response.status}{_explanation(response.read())}"
                raise ApiError(message, response.status)
            answer: dict[str, Any] = json.load(response)
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise ApiError(str(error)) from None
        finally:
            connection.close()
        return answer


def _explanation(body: bytes) -> str:
    try:
        return f" ({json.loads(body)['message']})"
    except (ValueError, KeyError, TypeError):
        return ""


def _cluster_address() -> str:
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    if not host:
        raise Failure("the kubelet named no Kubernetes API; set kubernetes.api_server")
    port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    return f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
