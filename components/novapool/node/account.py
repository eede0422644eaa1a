"""Adds a user and its group to this container, so that Nova can give files to them by name."""

from __future__ import annotations

from .pod import Pod


def run(pod: Pod, name: str, number: int) -> None:
    entries = {
        "/etc/group": f"{name}:x:{number}:",
        "/etc/passwd": f"{name}:x:{number}:{number}::/nonexistent:/usr/sbin/nologin",
    }
    for file, entry in entries.items():
        lines = pod.path(file).read_text(encoding="utf-8").splitlines()
        others = [line for line in lines if not line.startswith(f"{name}:")]
        pod.path(file).write_text("\n".join([*others, entry, ""]), encoding="utf-8")
