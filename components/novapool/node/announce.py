"""Tells the libvirt pod, which knows no pool, where to listen and what to be certified for."""

from __future__ import annotations

import shutil

from . import layout
from .pod import Pod


def run(pod: Pod, issued: bool) -> None:
    pod.write(layout.ANNOUNCED_ADDRESS, pod.path(layout.ADDRESS).read_text())
    # The libvirt pod prefers an issued certificate, and nothing would renew this one.
    if not issued:
        shutil.rmtree(pod.path(layout.ISSUED), ignore_errors=True)
