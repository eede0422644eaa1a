"""Kubernetes objects as plain JSON, which costs far less CPU than the client's models."""

import json
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import requests

from lab.errors import LabError

Object = dict[str, Any]


class Api:
    """A client for the control plane whose credentials are in `directory`. One per thread."""

    def __init__(self, directory: Path) -> None:
        config = json.loads((directory / "kubeconfig").read_text())
        self._server = config["clusters"][0]["cluster"]["server"]
        self._session = requests.Session()
        self._session.trust_env = False
        self._session.verify = str(directory / "certificate.pem")
        self._session.headers["Authorization"] = f"Bearer {config['users'][0]['user']['token']}"
        self._session.headers["User-Agent"] = "lab"  # the field manager's name

    def call(
        self, method: str, path: str, body: Object | None = None, tolerate: Collection[int] = ()
    ) -> Object:
        """The answer, or an empty object for a tolerated status."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        response = self._session.request(
            method, self._server + path, json=body, headers={"Content-Type": kind}, timeout=60
        )
        if response.status_code in tolerate:
            return {}
        if not response.ok:
            raise LabError(f"Kubernetes refused {method} {path}: {response.text}")
        answer: Object = response.json()
        return answer

    def answers(self, path: str) -> bool:
        try:
            return self._session.get(self._server + path, timeout=5).ok
        except requests.RequestException:
            return False

    def watch(self, path: str, version: str) -> Iterator[Object]:
        """Events after `version`, until the server ends the watch."""
        query = {"watch": "true", "resourceVersion": version}
        with self._session.get(self._server + path, params=query, stream=True) as response:
            response.raise_for_status()
            for line in response.iter_lines(chunk_size=None):
                event = json.loads(line)
                if event["type"] == "ERROR":
                    return
                yield event


def is_ready(node_or_pod: Object) -> bool:
    conditions = node_or_pod.get("status", {}).get("conditions", [])
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
