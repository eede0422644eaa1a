"""Asks Ceph about the pool of guests' disks, with the configuration and key that Nova has."""

from __future__ import annotations

import errno
import importlib

from .child import as_nova
from .pod import Failure, NotYet, Pod

_SECONDS = 20


def lacking(pod: Pod, conf: str, user: str, pool: str, images: list[str]) -> list[str]:
    """Which of these images the pool does not hold. Fails unless the pool answers."""
    # With a wrong key, librados can keep trying until its time is up.
    late = (
        f"Ceph's pool {pool} does not answer; check the cluster's health, `images.ceph.monitors`, "
        f"this node's route to the monitors and OSDs, and the key of client.{user}"
    )

    def ask() -> list[str]:
        return _lacking(str(pod.path(conf)), user, pool, images, late)

    return pod.retry(lambda: as_nova(pod, ask, 5 * _SECONDS, late), 120)


def _lacking(conf: str, user: str, pool: str, images: list[str], late: str) -> list[str]:
    try:
        rados, rbd = map(importlib.import_module, ("rados", "rbd"))
    except ImportError:
        raise Failure("`images.backend: ceph` needs Python's rados and rbd in the image") from None
    limits = ("client_mount_timeout", "rados_mon_op_timeout", "rados_osd_op_timeout")
    try:
        client = rados.Rados(
            rados_id=user, conffile=conf, conf=dict.fromkeys(limits, f"{_SECONDS}")
        )
        client.connect()
        held = set(rbd.RBD().list(client.open_ioctx(pool)))
    except (rados.Error, rbd.Error) as error:
        code = abs(getattr(error, "errno", None) or 0)
        if code in (errno.EACCES, errno.EPERM):
            raise Failure(
                f"Ceph refuses client.{user} for the pool {pool}; correct `images.ceph.user` or "
                f"the secret that `images.ceph.key_secret` names, or give the user `profile rbd`"
            ) from None
        if code == errno.ENOENT and "pool" in str(error):
            raise Failure(f"Ceph has no pool {pool}; correct `images.ceph.pool`") from None
        raise NotYet(f"{late} ({error})") from None
    return [name for name in images if name not in held]
