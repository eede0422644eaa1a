"""Takes the lock that lets one nova-compute run on a host, whichever pool or fleet it is of."""

from __future__ import annotations

import contextlib
import fcntl
import os

from . import layout
from .pod import NotYet, Pod


def run(pod: Pod) -> None:
    path = pod.path(layout.LOCK)
    path.parent.mkdir(parents=True, exist_ok=True)
    # Never closed: nova-compute inherits the descriptor, and the kernel unlocks when it ends.
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    os.set_inheritable(descriptor, True)

    def take() -> None:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            holder = path.read_text().strip()
            raise NotYet(f"another nova-compute (pid {holder}) holds {layout.LOCK}") from None
        if other := _running_elsewhere(pod):
            raise NotYet(f"another deployment's nova-compute (pid {other}) runs here; stop it")

    pod.retry(take, 300)
    os.ftruncate(descriptor, 0)
    os.write(descriptor, f"{os.getpid()}\n".encode())


def _running_elsewhere(pod: Pod) -> str | None:
    """Kolla's containers and a distribution's service take no lock."""
    for process in pod.path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            program, script, *_ = [*(process / "cmdline").read_bytes().split(b"\0"), b""]
            is_python = program.rpartition(b"/")[2].startswith(b"python")
            if is_python and script.endswith(b"/nova-compute"):
                return process.name
    return None
