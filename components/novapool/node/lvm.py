"""Checks that the volume group for guests' disks exists. It never creates one."""

from __future__ import annotations

import shutil
import subprocess

from .pod import Failure, Pod


def run(pod: Pod, volume_group: str, encrypted: bool) -> None:
    for tool in ("vgs", "cryptsetup") if encrypted else ("vgs",):
        if not shutil.which(tool, path=pod.search_path()):
            raise Failure(f"this pool's `images` settings need {tool}, which the image lacks")
    problem = f"cannot use the volume group {volume_group} on this node"
    try:
        result = subprocess.run(
            ["vgs", volume_group],
            env={"PATH": pod.search_path()},
            capture_output=True,
            text=True,
            timeout=120 * pod.patience,
        )
    except subprocess.TimeoutExpired:
        raise Failure(f"{problem}: vgs does not answer") from None
    if result.returncode:
        raise Failure(f"{problem}: {result.stderr.strip()}")
