"""The pods' images, cached as containerd keeps them: unpacked, so that a node needs no import."""

import hashlib
import json
import os
import shutil
import subprocess
import tarfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from lab.nodes import trees
from lab.nodes.layers import name_of
from lab.nodes.sandbox import ENVIRONMENT, FILES, sandboxed, script
from lab.tools.cache import cached, digest, run

NOVA_COMPUTE = "localhost/lab/nova-compute:34"
NOVA_COMPUTE_PREVIOUS = "localhost/lab/nova-compute:33"
NOVA_SSH = "localhost/lab/nova-ssh:34"
LIBVIRT = "localhost/lab/nova-libvirt:1"
# The same programs in a layer of their own, so that the first image can be deleted under a guest.
LIBVIRT_NEXT = "localhost/lab/nova-libvirt:2"
PAUSE = "localhost/lab/pause:1"

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
_AS_ROOT: dict[str, object] = {"Entrypoint": ["dumb-init"], "Env": [f"PATH={_PATH}"]}
_AS_NOVA = _AS_ROOT | {"User": "nova", "Env": [f"PATH=/var/lib/kolla/venv/bin:{_PATH}"]}


def image_store() -> Path:
    """A /var/lib/containerd that holds the images."""
    node, libvirt = trees.node(), trees.nova_libvirt()
    nova = {
        NOVA_COMPUTE: trees.nova_compute(),
        NOVA_COMPUTE_PREVIOUS: trees.previous_nova_compute(),
        NOVA_SSH: trees.nova_ssh(),
    }

    def install(entry: Path) -> None:
        out = entry / "out"
        archive = out / "archive"
        archive.mkdir(parents=True)
        blob = cache(lambda folder: _add_blob(archive, partial(_pack_layer, folder)))
        busybox = _add_blob(archive, lambda tar: tar.add(node[-1] / "usr/bin/busybox", "busybox"))
        *base, qemu = map(blob, libvirt)
        images = [
            *(_describe(archive, name, [*map(blob, nova[name])], _AS_NOVA) for name in nova),
            _describe(archive, LIBVIRT, [*base, qemu], _AS_ROOT),
            _describe(archive, LIBVIRT_NEXT, [*base, busybox, qemu], _AS_ROOT),
            _describe(archive, PAUSE, [busybox], {"Entrypoint": ["/busybox", "sleep", "inf"]}),
        ]
        (archive / "manifest.json").write_text(json.dumps(images))
        binds = {"/out": out, "/var/lib/containerd": entry / "containerd"}
        unpack = sandboxed(node, out / "import", binds, script("import_images.sh"), ["--net"])
        run(entry, unpack, environment=ENVIRONMENT)
        shutil.rmtree(out)

    names = map(name_of, (node, libvirt, *nova.values()))
    key = f"images-{digest(*names, *nova, repr(_AS_NOVA), FILES / 'import_images.sh')}"
    return cached(key, "packing the images", install) / "containerd"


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


def _pack_layer(root: Path, tar: tarfile.TarFile) -> None:
    """An image marks what a layer hides with empty files, where an overlay has other marks."""
    for path in sorted(root.rglob("*")):
        name = path.relative_to(root)
        if path.is_socket() or name.is_relative_to("var/lib/apt/lists"):
            continue
        member = tar.gettarinfo(path, str(name))
        if member.ischr() and not member.devmajor:
            tar.addfile(tarfile.TarInfo(str(name.with_name(f".wh.{name.name}"))))
        elif member.isfile():
            with path.open("rb") as content:
                tar.addfile(member, content)
        else:
            tar.addfile(member)
        if member.isdir() and "trusted.overlay.opaque" in os.listxattr(path):
            tar.addfile(tarfile.TarInfo(str(name / ".wh..wh..opq")))


def _add_blob(archive: Path, fill: Callable[[tarfile.TarFile], None]) -> str:
    draft = archive / "draft"
    with tarfile.open(draft, "w", format=tarfile.GNU_FORMAT) as tar:
        fill(tar)
    with draft.open("rb") as content:
        name = hashlib.file_digest(content, "sha256").hexdigest()
    draft.rename(archive / f"{name}.tar")
    return name


def _describe(
    archive: Path, name: str, layers: list[str], settings: dict[str, object]
) -> dict[str, object]:
    """Write an image's configuration, and return its entry in the archive's manifest."""
    content = {"type": "layers", "diff_ids": [f"sha256:{each}" for each in layers]}
    config = {"architecture": "amd64", "os": "linux", "config": settings, "rootfs": content}
    file = f"{digest(name)}.json"
    (archive / file).write_text(json.dumps(config))
    return {"Config": file, "RepoTags": [name], "Layers": [f"{each}.tar" for each in layers]}
