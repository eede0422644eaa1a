"""The probes. nova-compute answers on its queue only once its start-up checks have passed."""

from __future__ import annotations

import signal
import subprocess
import sys
import time

from . import layout
from .pod import Failure, Pod

# Each ping opens a connection and a reply queue, so an answer is remembered for a while.
_READY_FOR = 300
_ALIVE_FOR = 900
# On a host that its guests keep busy, just loading oslo.messaging can take most of a minute.
_PING_LIMIT = 100


def run(pod: Pod, probe: str) -> None:
    {"ready": _ready, "alive": _alive}[probe](pod)


def _ready(pod: Pod) -> None:
    # Until then an answer could come from the previous pod's nova-compute.
    if not pod.path(layout.STARTED).exists():
        raise Failure("nova-compute has not been started yet; see the container's log")
    silence = _silence(pod)
    if silence is None or silence > _READY_FOR:
        if problem := _ping(pod, "compute"):
            raise Failure(f"nova-compute does not answer on the message bus: {problem}")
        pod.write(layout.ANSWERED, "")


def _alive(pod: Pod) -> None:
    """Fails only if a service that once answered is silent while the bus provably works."""
    silence = _silence(pod)
    if silence is None or silence < _ALIVE_FOR or _ping(pod, "conductor"):
        return
    if _ping(pod, "compute"):
        raise Failure(f"the conductor answers, but nova-compute has not for {silence:.0f} s")


def _silence(pod: Pod) -> float | None:
    answered = pod.path(layout.ANSWERED)
    return time.time() - answered.stat().st_mtime if answered.exists() else None


def _ping(pod: Pod, topic: str) -> str:
    """What went wrong, or nothing. A process of its own, as oslo.messaging retries for ever."""
    result = subprocess.run(
        [sys.executable, "-B", "-m", f"{__package__}.bus_ping", topic, *pod.nova_arguments()],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        # The limit is the ping's own: a probe that the kubelet kills leaves its child running.
        preexec_fn=lambda: signal.setitimer(signal.ITIMER_REAL, _PING_LIMIT * pod.patience),
    )
    if result.returncode == -signal.SIGALRM:
        return "timed out"
    return (result.stdout.strip() or "the ping failed") if result.returncode else ""
