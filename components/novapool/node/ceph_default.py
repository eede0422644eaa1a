"""Writes the ceph.conf that Ceph reads where Nova names none, as when it extends a LUKS volume."""

from __future__ import annotations

from .pod import Pod


def run(pod: Pod, file: str) -> None:
    pod.write("/etc/ceph/ceph.conf", pod.path(file).read_text(encoding="utf-8"))
