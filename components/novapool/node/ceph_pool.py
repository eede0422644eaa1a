"""Asks Ceph about a key, and about the pool of guests' disks, with the files that Nova has."""

from __future__ import annotations

import errno
import importlib

from .child import as_nova
from .pod import Failure, NotYet, Pod

_SECONDS = 20
_LIMITS = dict.fromkeys(
    ("client_mount_timeout", "rados_mon_op_timeout", "rados_osd_op_timeout"), f"{_SECONDS}"
)
_DENIED = (errno.EACCES, errno.EPERM)


def refuses(pod: Pod, conf: str, user: str, monitors: str = "") -> bool:
    """Whether the monitors, by default those in `conf`, refuse the key. NotYet if none answers."""
    late = (
        f"Ceph does not let client.{user} in; check the cluster's health, its `monitors`, "
        "this node's route to them, and the user's key"
    )

    def ask() -> bool:
        try:
            rados = importlib.import_module("rados")
        except ImportError:
            raise Failure(f"the key of client.{user} needs Python's rados in the image") from None
        options = {**_LIMITS, "mon_host": monitors} if monitors else _LIMITS
        try:
            rados.Rados(rados_id=user, conffile=str(pod.path(conf)), conf=options).connect()
        except rados.Error as error:
            if _code(error) in _DENIED:
                return True
            raise NotYet(f"{late} ({error})") from None
        return False

    return as_nova(pod, ask, 2 * _SECONDS, late)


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
    try:
        client = rados.Rados(rados_id=user, conffile=conf, conf=_LIMITS)
        client.connect()
        held = set(rbd.RBD().list(client.open_ioctx(pool)))
    except (rados.Error, rbd.Error) as error:
        if _code(error) in _DENIED:
            raise Failure(
                f"Ceph refuses client.{user} for the pool {pool}; correct `images.ceph.user` or "
                f"the secret that `images.ceph.key_secret` names, or give the user `profile rbd`"
            ) from None
        if _code(error) == errno.ENOENT and "pool" in str(error):
            raise Failure(f"Ceph has no pool {pool}; correct `images.ceph.pool`") from None
        raise NotYet(f"{late} ({error})") from None
    return [name for name in images if name not in held]


def _code(error: Exception) -> int:
    return abs(getattr(error, "errno", None) or 0)
