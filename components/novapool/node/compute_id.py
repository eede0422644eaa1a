"""Restores or verifies a pinned compute_id. It never makes one up and never replaces one."""

from __future__ import annotations

import os
import uuid

from . import layout
from .pod import Failure, Pod, say

_FILE = f"{layout.STATE}/compute_id"


def run(pod: Pod) -> None:
    pinned, path = pod.path(layout.PINNED_ID).read_text(), pod.path(_FILE)
    if path.exists():
        try:
            present = str(uuid.UUID(path.read_text().strip()))
        except ValueError:
            raise Failure(
                f"{_FILE} holds no UUID; pin the host's compute_id in the fleet file "
                "and remove the file"
            ) from None
        if pinned and present != pinned:
            raise Failure(
                f"{_FILE} says {present}, but the fleet file pins {pinned}; "
                "`openstack hypervisor list` shows which one Nova knows"
            )
    elif pinned:
        pod.write(f"{_FILE}.new", pinned, nova=True)
        draft = pod.path(f"{_FILE}.new")
        with draft.open() as file:
            os.fsync(file.fileno())
        os.link(draft, path)  # Unlike a rename, this cannot overwrite.
        draft.unlink()
        say(f"restored {_FILE} as {pinned}")
