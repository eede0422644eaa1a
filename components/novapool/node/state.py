"""Gives Nova its folders on the node. What is inside them keeps its owner."""

from __future__ import annotations

import errno
import os
import tempfile
from pathlib import Path

from . import layout
from .child import as_nova
from .pod import Failure, Pod, say


def run(pod: Pod) -> None:
    state, user = pod.path(layout.STATE), pod.user
    instances = state / "instances"
    if instances.is_symlink() and not instances.exists():
        raise Failure(
            f"{layout.INSTANCES} is a link to {instances.readlink()}, which this pod does not "
            "have; on the node, replace the link with a bind mount of that folder"
        )
    if instances.is_dir() and any(instances.iterdir()):
        owner = instances.stat().st_uid
        if owner not in (0, user.pw_uid):
            raise Failure(
                f"{layout.STATE}/instances belongs to uid {owner}, but Nova is uid {user.pw_uid} "
                "in this image; use images of the earlier family, or empty the host first"
            )
    for folder in (state, instances, state / "locks"):
        folder.mkdir(parents=True, exist_ok=True)
        if folder.stat().st_uid != user.pw_uid:
            os.chown(folder, user.pw_uid, user.pw_gid)
    late = f"{layout.INSTANCES} does not answer; check the storage that is mounted there"
    if pod.retry(lambda: as_nova(pod, lambda: _is_full(instances), 60, late), 120):
        # Only a running Nova can delete guests or move them away.
        say(f"{layout.INSTANCES} is full, so no guest can be built here")


def _is_full(instances: Path) -> bool:
    try:
        with tempfile.TemporaryFile(dir=instances, buffering=0) as file:
            file.write(b"novapool")
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return True
        raise Failure(
            f"Nova's user cannot write in {layout.INSTANCES}: {error.strerror}; on the node, "
            "mount it for writing, and let its owner write there"
        ) from None
    return False
