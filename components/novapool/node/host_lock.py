"""Takes the lock that lets one nova-compute run on a host, whichever pool or fleet it is of."""

from __future__ import annotations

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

    pod.retry(take, 300)
    os.ftruncate(descriptor, 0)
    os.write(descriptor, f"{os.getpid()}\n".encode())
