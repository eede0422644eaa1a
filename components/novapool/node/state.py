"""Gives Nova its folders on the node. What is inside them keeps its owner."""

from __future__ import annotations

import os

from . import layout
from .pod import Failure, Pod


def run(pod: Pod) -> None:
    state, user = pod.path(layout.STATE), pod.user
    instances = state / "instances"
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
