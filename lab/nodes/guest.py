"""The guests' disk: Debian's kernel, BusyBox, and a loop that counts on the console."""

import shutil
from pathlib import Path

from lab.nodes.debian import debian_tree, kernel_release
from lab.nodes.sandbox import ENVIRONMENT, FILES, sandboxed, script
from lab.tools.cache import cached, digest, run


def guest_disk() -> Path:
    def install(entry: Path) -> None:
        entry.mkdir()
        shutil.copy(FILES / "guest_init.sh", entry / "init")
        build = script("build_guest.sh", kernel_release())
        run(entry, sandboxed(entry / "scratch", {"/out": entry}, build), environment=ENVIRONMENT)
        shutil.rmtree(entry / "scratch")

    parts = (debian_tree().parent.name, FILES / "guest_init.sh", FILES / "build_guest.sh")
    return cached(f"guest-{digest(*parts)}", "building the guests' disk", install) / "guest.raw"
