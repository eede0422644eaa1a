"""Keeps Nova from starting on a host that has lost its guests' folders, as with a missing mount.

Nova would undefine the guests that it resumes, and build new ones underneath the mount. It notices
by itself only that compute_id is gone, which a pinned id or a mount of `instances` alone hides.
"""

from __future__ import annotations

from typing import Any

from . import conductor, disks, layout
from .pod import Failure, Pod

# A guest in another state, or with a task that begins like these, may rightly have no folder here.
_SETTLED = ("active", "stopped", "paused", "suspended", "rescued", "resized", "soft-delete")
_MOVING = ("deleting", "rebuild", "resize", "shelving")


def run(pod: Pod) -> None:
    """One folder is enough: only a running Nova can deal with a single broken guest."""

    def has_folder(guest: str) -> bool:
        return pod.path(f"{layout.INSTANCES}/{guest}").is_dir()

    # libvirt answers faster, but may have lost its guests too, or know some that Nova has moved.
    if any(map(has_folder, pod.retry(lambda: disks.of_guests(pod), 120))):
        return
    guests = conductor.ask(pod, "this host's guests", _guests)
    if guests and not any(map(has_folder, guests)):
        named = disks.name_some(guests)
        raise Failure(
            f"Nova has guests on this host ({named}), but {layout.INSTANCES} holds none of their "
            "folders. If their storage is not mounted on the node, mount it and delete this pod. "
            "If it is lost, evacuate or delete them"
        )


def _guests(objects: Any, context: Any, host: str) -> list[str]:
    held = objects.InstanceList.get_by_host(context, host, expected_attrs=[])
    settled = (each for each in held if each.vm_state in _SETTLED)
    return [each.uuid for each in settled if not (each.task_state or "").startswith(_MOVING)]
