"""The node's libvirt, through Nova's own binding: an image may lack virsh."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any

from . import layout
from .pod import NotYet, Pod


@contextlib.contextmanager
def connect(pod: Pod, problem: str) -> Iterator[Any]:
    """libvirt's errors become NotYet, and `problem` says what they prevented."""
    libvirt = importlib.import_module("libvirt")
    try:
        connection = libvirt.open(f"qemu+unix:///system?socket={pod.path(layout.LIBVIRT_SOCKET)}")
        try:
            yield connection
        finally:
            connection.close()
    except libvirt.libvirtError as error:
        raise NotYet(f"{problem}: {error}") from None
