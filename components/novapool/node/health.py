"""The probes. nova-compute answers on its queue only once its start-up checks have passed."""

from __future__ import annotations

import time

from . import bus_ping, layout, oslo
from .child import as_nova
from .pod import Failure, Pod

# Each ping opens two connections, so an answer is remembered for a while.
_READY_FOR = 300
_ALIVE_FOR = 900


def run(pod: Pod, probe: str) -> None:
    {"ready": _ready, "alive": _alive}[probe](pod)


def _ready(pod: Pod) -> None:
    # Until then an answer could come from the previous pod's nova-compute.
    if not pod.path(layout.STARTED).exists():
        raise Failure("nova-compute has not been started yet; see the container's log")
    silence = _silence(pod)
    if silence is None or silence > _READY_FOR:
        if problem := _ping(pod, "compute", "ready"):
            raise Failure(f"nova-compute does not answer on the message bus: {problem}")
        pod.write(layout.ANSWERED, "")


def _alive(pod: Pod) -> None:
    """Fails only if a service that once answered is silent while the bus provably works."""
    silence = _silence(pod)
    if silence is None or silence < _ALIVE_FOR or _ping(pod, "conductor", "alive"):
        return
    if _ping(pod, "compute", "alive"):
        raise Failure(f"the conductor answers, but nova-compute has not for {silence:.0f} s")


def _silence(pod: Pod) -> float | None:
    answered = pod.path(layout.ANSWERED)
    return time.time() - answered.stat().st_mtime if answered.exists() else None


def _ping(pod: Pod, topic: str, probe: str) -> str:
    """What went wrong, or nothing."""
    arguments = pod.nova_arguments()
    try:
        as_nova(pod, lambda: bus_ping.ping(topic, probe, arguments), oslo.SECONDS, "timed out")
    except Failure as failure:
        return str(failure)
    return ""
