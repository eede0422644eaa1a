"""Hands Nova the configuration that holds passwords. The Secret itself is readable by root only."""

from __future__ import annotations

from . import layout
from .pod import Pod


def run(pod: Pod) -> None:
    text = pod.path(f"{layout.SECRET}/{layout.CREDENTIALS_KEY}").read_text(encoding="utf-8")
    pod.write(f"{layout.FRAGMENTS}/{layout.CREDENTIALS_KEY}", text, 0o400, nova=True)
