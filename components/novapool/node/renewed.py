"""The probe beside `renewal`: it fails while a third of the certificate's life is still left."""

from __future__ import annotations

import time

from . import layout
from .pod import Failure, Pod


def run(pod: Pod) -> None:
    path = pod.path(layout.GOOD_UNTIL)
    until = float(path.read_text()) if path.exists() else 0
    if time.time() >= until:
        state = "is overdue for renewal" if until else "has not been issued yet"
        raise Failure(f"this node's certificate {state}; see the container renew-certificate")
