"""Makes Nova run the node's own copy of a tool, which must match the daemon that it talks to."""

from __future__ import annotations

from . import layout
from .pod import Pod

_WRAPPER = """#!/bin/sh
exec nsenter --target 1 --mount -- \\
    /usr/bin/env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "${0##*/}" "$@"
"""


def run(pod: Pod, tools: list[str]) -> None:
    for tool in tools:
        pod.write(f"{layout.HOST_TOOLS}/{tool}", _WRAPPER, 0o755)
