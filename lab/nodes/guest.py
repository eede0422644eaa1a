"""The guests' disk: Debian's kernel, BusyBox, and a loop that counts on the console."""

import shutil
from pathlib import Path

from lab.nodes import trees
from lab.nodes.layers import name_of
from lab.nodes.sandbox import ENVIRONMENT, FILES, sandboxed, script
from lab.tools.cache import cached, digest, run


def guest_disk() -> Path:
    tree = trees.hub()

    def install(entry: Path) -> None:
        entry.mkdir()
        shutil.copy(FILES / "guest_init.sh", entry / "init")
        build = sandboxed(tree, entry / "scratch", {"/out": entry}, script("build_guest.sh"))
        run(entry, build, environment=ENVIRONMENT)
        shutil.rmtree(entry / "scratch")

    parts = (name_of(tree), FILES / "guest_init.sh", FILES / "build_guest.sh")
    return cached(f"guest-{digest(*parts)}", "building the guests' disk", install) / "guest.raw"
