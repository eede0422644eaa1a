"""Has cert-manager sign a public key, through a CertificateRequest."""

from __future__ import annotations

import base64
import contextlib
import os
import time
from typing import Any

from .kube_api import Api, ApiError
from .pod import Failure, Pod, say

_PATIENCE = 3600
_USAGES = ["digital signature", "key encipherment", "server auth", "client auth"]


def sign(pod: Pod, api: Api, csr: bytes, issuer: dict[str, str], seconds: int) -> tuple[str, str]:
    """The certificate with its intermediates, and the CA if the issuer names one, as PEM."""
    path = f"/apis/cert-manager.io/v1/namespaces/{os.environ['POD_NAMESPACE']}/certificaterequests"
    try:
        name = api.call("POST", path, _request(csr, issuer, seconds))["metadata"]["name"]
    except ApiError as error:
        raise Failure(f"cannot create a CertificateRequest at {api.server}: {error}") from None
    try:
        status = _await_answer(pod, api, f"{path}/{name}")
    except Failure as failure:
        with contextlib.suppress(ApiError):
            api.call("DELETE", f"{path}/{name}")
        raise Failure(f"CertificateRequest {name} {failure}") from None
    chain, authority = (base64.b64decode(status.get(key) or "") for key in ("certificate", "ca"))
    return chain.decode(errors="replace"), authority.decode(errors="replace")


def _request(csr: bytes, issuer: dict[str, str], seconds: int) -> dict[str, Any]:
    # The pod owns it, so it stays as a record until the pod is replaced.
    owner = {"name": os.environ["POD_NAME"], "uid": os.environ["POD_UID"]}
    return {
        "apiVersion": "cert-manager.io/v1",
        "kind": "CertificateRequest",
        "metadata": {
            "generateName": f"{os.environ['NODE_NAME'][:50].rstrip('.')}-",
            "ownerReferences": [{"apiVersion": "v1", "kind": "Pod", **owner}],
        },
        "spec": {
            "request": base64.b64encode(csr).decode(),
            "issuerRef": issuer,
            "duration": f"{seconds}s",
            "usages": _USAGES,
        },
    }


def _await_answer(pod: Pod, api: Api, path: str) -> dict[str, Any]:
    started, reported = time.monotonic(), ""
    while True:
        try:
            status: dict[str, Any] = api.call("GET", path).get("status") or {}
            state = _state(status)
        except ApiError as error:
            if error.status == 404:
                raise Failure("was deleted") from None
            status, state = {}, f"cannot be read: {error}"
        if status.get("certificate"):
            return status
        waited = time.monotonic() - started
        if waited > _PATIENCE * pod.patience:
            raise Failure(state)
        if state != reported and waited > 5 * pod.patience:
            reported = state
            say(f"waiting: CertificateRequest {path.rpartition('/')[2]} {state}")
        time.sleep(min(0.2 + waited / 4, 30))


def _state(status: dict[str, Any]) -> str:
    """What a request without a certificate waits for. Fails if it will never get one."""
    conditions = {each["type"]: each for each in status.get("conditions") or ()}
    for kind, verdict in (("Denied", "was denied"), ("InvalidRequest", "is invalid")):
        if conditions.get(kind, {}).get("status") == "True":
            raise Failure(f"{verdict}: {conditions[kind].get('message')}")
    ready = conditions.get("Ready", {})
    if ready.get("reason") == "Failed":
        raise Failure(f"failed: {ready.get('message')}")
    if ready:
        return f"is pending: {ready.get('message')}"
    if "Approved" in conditions:
        return "is approved, but no issuer has answered"
    return "is not approved; is cert-manager running?"
