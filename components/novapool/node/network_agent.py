"""Waits for the socket or file by which the node's network agent shows that it is up."""

from __future__ import annotations

from .pod import NotYet, Pod


def run(pod: Pod, path: str) -> None:
    def look() -> None:
        if not pod.path(path).exists():
            raise NotYet(f"{path} (network_agent.wait_for) does not exist on this node")

    pod.retry(look, 300)
