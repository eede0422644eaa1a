"""The pods' image: the Debian tree plus the control plane's Nova, laid out like Kolla's images.

It is cached as containerd keeps it, already unpacked, so that a node starts without an import.
"""

import hashlib
import json
import shutil
import subprocess
import tarfile
from pathlib import Path

from lab.environment import CHECKOUT
from lab.nodes.debian import debian_tree
from lab.nodes.sandbox import ENVIRONMENT, FILES, sandboxed, script
from lab.tools.cache import cached, digest, run
from lab.tools.python import uv, uv_environment

NOVA_COMPUTE = "localhost/lab/nova-compute:1"
LIBVIRT = "localhost/lab/nova-libvirt:1"
# The same image again, for a change that outdates the libvirt pods.
LIBVIRT_NEXT = "localhost/lab/nova-libvirt:2"
PAUSE = "localhost/lab/pause:1"

_PINS = CHECKOUT / "lab/hosted/requirements.txt"
_SETTINGS: dict[str, object] = {
    "User": "nova",
    "Env": ["PATH=/var/lib/kolla/venv/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"],
}


def image_store() -> Path:
    """A /var/lib/containerd that holds the images."""
    tree = debian_tree()

    def install(entry: Path) -> None:
        out = entry / "out"
        archive = out / "archive"
        archive.mkdir(parents=True)
        _install_nova(entry, out / "packages")
        build = sandboxed(out / "build", {"/out": out}, script("build_image.sh"), ["--net"])
        run(entry, build, environment=ENVIRONMENT)

        layer = _add_blob(archive, out / "layer.tar")
        pause = _add_blob(archive, _pause_layer(tree, out / "pause.tar"))
        images = [
            _describe(archive, layer, _SETTINGS, [NOVA_COMPUTE, LIBVIRT, LIBVIRT_NEXT]),
            _describe(archive, pause, {"Entrypoint": ["/busybox", "sleep", "inf"]}, [PAUSE]),
        ]
        (archive / "manifest.json").write_text(json.dumps(images))
        binds = {"/out": out, "/var/lib/containerd": entry / "containerd"}
        unpack = script("import_images.sh", f"sha256:{layer}")
        run(entry, sandboxed(out / "import", binds, unpack, ["--net"]), environment=ENVIRONMENT)
        shutil.rmtree(out)

    scripts = (FILES / "build_image.sh", FILES / "import_images.sh")
    key = f"image-{digest(tree.parent.name, _PINS, repr(_SETTINGS), *scripts)}"
    return cached(key, "building the image for nova-compute and libvirt", install) / "containerd"


def copy_store(target: Path) -> None:
    """The layers are never written to, so links will do for them where links are possible."""
    store = image_store()
    if subprocess.run(["cp", "-al", store, target], stderr=subprocess.DEVNULL).returncode:
        shutil.rmtree(target, ignore_errors=True)
        subprocess.run(["cp", "-a", store, target], check=True)
    for database in store.glob("*/*.db"):
        own = target / database.relative_to(store)
        own.unlink()
        shutil.copy(database, own)


def _install_nova(entry: Path, target: Path) -> None:
    platform = ["--python-version=3.11", "--python-platform=x86_64-manylinux_2_36"]
    # Copies, because the build edits the scripts and uv would link them to its cache.
    options = [f"--target={target}", "--link-mode=copy", f"--constraints={_PINS}", *platform]
    run(entry, [uv(), "pip", "install", *options, "nova"], cwd=entry, environment=uv_environment())


def _pause_layer(tree: Path, path: Path) -> Path:
    with tarfile.open(path, "w") as layer:
        layer.add(tree / "bin/busybox", "busybox")
    return path


def _add_blob(archive: Path, file: Path) -> str:
    with file.open("rb") as content:
        name = hashlib.file_digest(content, "sha256").hexdigest()
    file.rename(archive / name)
    return name


def _describe(
    archive: Path, layer: str, settings: dict[str, object], names: list[str]
) -> dict[str, object]:
    """Write a one-layer image's configuration, and return its entry in the archive's manifest."""
    layers = {"type": "layers", "diff_ids": [f"sha256:{layer}"]}
    config = {"architecture": "amd64", "os": "linux", "config": settings, "rootfs": layers}
    (archive / f"{layer}.json").write_text(json.dumps(config))
    return {"Config": f"{layer}.json", "RepoTags": names, "Layers": [layer]}
