"""Builds Debian 12 trees in the cache, a layer at a time."""

import os
import shutil
from pathlib import Path

from lab.errors import LabError
from lab.nodes.sandbox import ENVIRONMENT, FILES, Tree, sandboxed, script
from lab.tools.cache import cached, digest, run
from lab.tools.python import uv, uv_environment

_EVERYWHERE = "iproute2,kmod,mount,procps,python3"
_LEFT_OUT = (
    "/usr/share/doc/*",
    "/usr/share/man/*",
    "/usr/share/locale/*",
    # libvirt and Nova would each spend seconds on asking what it can do.
    "/usr/bin/qemu-system-i386",
)


def debian() -> Tree:
    def install(entry: Path) -> None:
        if not shutil.which("mmdebstrap"):
            raise LabError("The nodes' trees are built with mmdebstrap. Install that package.")
        entry.mkdir()
        options = ["force-unsafe-io", *(f"path-exclude={pattern}" for pattern in _LEFT_OUT)]
        command = [
            # A mount namespace, so that an interrupted build leaves nothing mounted.
            *("unshare", "--mount", "mmdebstrap", "--mode=root", "--variant=apt"),
            f"--include={_EVERYWHERE}",
            "--skip=cleanup/apt/lists",
            *(f"--dpkgopt={option}" for option in options),
            *("bookworm", str(entry / "root")),
        ]
        run(entry, command)

    key = f"debian-12-{digest(_EVERYWHERE, *_LEFT_OUT)}"
    return (cached(key, "installing Debian 12", install) / "root",)


def layer(
    name: str, below: Tree, packages: str, then: str | None = None, given: Path | None = None
) -> Tree:
    """The tree with these packages and the work of a script, which finds `given` in /media."""

    def install(entry: Path) -> None:
        entry.mkdir()
        shutil.copy("/etc/resolv.conf", entry)
        binds = {"/srv": entry} | ({"/media": given} if given else {})
        steps = [script("install_packages.sh", *packages.split())] if packages else []
        proxies = {key: value for key, value in os.environ.items() if key.endswith("_proxy")}
        for step in [*steps, *([script(then)] if then else [])]:
            command = sandboxed(below, entry / "scratch", binds, step)
            run(entry, command, environment=ENVIRONMENT | proxies)
        (entry / "scratch/upper").rename(entry / "root")
        shutil.rmtree(entry / "scratch")

    scripts = (FILES / each for each in ("install_packages.sh", then) if each)
    key = f"{name}-{digest(name_of(below), packages, *scripts, given.name if given else '')}"
    return (*below, cached(key, f"building the layer {name}", install) / "root")


def python_packages(name: str, *arguments: str | Path) -> Path:
    """A folder of packages for the trees' Python. `arguments` are those of `uv pip install`."""

    def install(entry: Path) -> None:
        platform = ["--python-version=3.11", "--python-platform=x86_64-manylinux_2_36"]
        entry.mkdir()
        command: list[str | Path] = [uv(), "pip", "install", f"--target={entry}", *platform]
        run(entry, [*command, *arguments], cwd=entry, environment=uv_environment())

    return cached(f"{name}-{digest(*arguments)}", f"installing {name}", install)


def name_of(tree: Tree) -> str:
    """It changes with any of the tree's layers."""
    return tree[-1].parent.name
