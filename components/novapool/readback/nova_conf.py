"""The options that a nova-compute container starts with, and the pool's settings that they mean."""

import posixpath
import re
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from novapool.base.data import as_items
from novapool.cpu import GuestCpu
from novapool.fleet.releases import Release
from novapool.fleet.settings import Settings
from novapool.readback.conf import TRANSPORT_URL, Options, ceph_globals, read_nova_conf
from novapool.readback.objects import (
    ALL_KEYS,
    NOVA_COMPUTE,
    UNKNOWN,
    FoundWorkload,
    MountedFile,
    command_line,
    dig,
    holds_unknown,
    listed,
)
from novapool.readback.settings import UnreadableOptions, map_options, with_nova_defaults

_CONFIG_ARGUMENT = re.compile(r"""--config-(file|dir)[= ]+["']?([^\s"';]+)""")
_NOVA_SECTION = re.compile(r"^\[(DEFAULT|libvirt|workarounds)\]", re.MULTILINE)
# The policy pack's rules read these sections.
_JUDGED = ("DEFAULT", "libvirt", "workarounds", "vnc", "spice", "serial_console")


@dataclass
class NovaConf:
    options: Options = field(default_factory=dict)
    ceph_conf: str = ""
    """The text of the ceph.conf that the options name."""
    settings: Settings | None = None
    """None if the configuration cannot be read."""
    guest: GuestCpu | None = None
    faults: list[str] = field(default_factory=list)
    """What cannot be read. They name files and options, and never quote a value."""

    def libvirt(self, name: str, default: str = "") -> str:
        return self.options.get(("libvirt", name)) or default


def nova_conf_of(workload: FoundWorkload, release: Release) -> NovaConf:
    container = workload.roles[NOVA_COMPUTE]
    files = _files_in_order(workload, container)
    texts = [(file.path, file.text) for file in files if isinstance(file.text, str)]
    options, faults = read_nova_conf(texts, release, _variables(workload, container))
    conf = NovaConf(options, faults=faults)
    for file in files:
        # Beside a readable nova.conf, a Secret that is not is taken to hold credentials.
        if file.text is UNKNOWN and (file.kind == "ConfigMap" or file.name == "nova.conf"):
            why = "is not known before `up`" if file.source else "comes from outside the stack"
            conf.faults.append(f"{file.path} {why}")
    if not (texts and options) and not conf.faults:
        conf.faults.append("it mounts no nova.conf from a ConfigMap or Secret of the stack")
    if holds_unknown([dig(container, "command"), dig(container, "args")]):
        conf.faults.append("its command is not known before `up`")
    for (section, name), value in options.items():
        if value is None and section in _JUDGED and (section, name) != TRANSPORT_URL:
            variable = f"OS_{section}__{name}".upper()
            conf.faults.append(f"the value of the variable {variable} is not known")
    conf.ceph_conf = workload.text_of(conf.libvirt("images_rbd_ceph_conf", "/etc/ceph/ceph.conf"))
    if not conf.faults:
        _interpret(conf)
    return conf


def _files_in_order(workload: FoundWorkload, container: Any) -> list[MountedFile]:
    """The files that Nova reads, each overriding those before it."""
    own = sorted(workload.files_of(container), key=lambda file: file.path)
    arguments = _CONFIG_ARGUMENT.findall(command_line(container))
    takes = {"file": _is_at, "dir": _is_in}
    named = [file for kind, path in arguments for file in own if takes[kind](file, path)]
    if named and all(any(_is_at(f, path) for f in own) for k, path in arguments if k == "file"):
        return named
    # A script chooses or assembles the files, so take all that look like Nova's.
    for files in (own, workload.files):
        likely = sorted(
            filter(_looks_like_nova, files), key=lambda f: (f.name != "nova.conf", f.path)
        )
        if any((f.kind == "ConfigMap" and f.source) or f.name == "nova.conf" for f in likely):
            break
    if any(file.name == "nova.conf" and isinstance(file.text, str) for file in likely):
        # Then an unreadable mount is somebody else's, unless its path says that it is Nova's.
        return [file for file in likely if isinstance(file.text, str) or "/nova" in file.path]
    return likely


def _is_at(file: MountedFile, path: str) -> bool:
    return file.path in (path, posixpath.join(posixpath.dirname(path), ALL_KEYS))


def _is_in(file: MountedFile, folder: str) -> bool:
    inside = posixpath.dirname(file.path) == folder.rstrip("/")
    return inside and file.name.endswith((".conf", ALL_KEYS))


def _looks_like_nova(file: MountedFile) -> bool:
    if isinstance(file.text, str):
        is_ini = file.name.endswith((".conf", ".ini", ".cfg")) and "rootwrap" not in file.name
        return file.name == "nova.conf" or (is_ini and bool(_NOVA_SECTION.search(file.text)))
    return file.name.endswith((".conf", ALL_KEYS)) and "ceph" not in file.path


def _variables(workload: FoundWorkload, container: Any) -> Iterator[tuple[str, str | None]]:
    """The container's environment. A value is None where it is not known."""
    for source in listed(dig(container, "envFrom")):
        for kind, key in (("ConfigMap", "configMapRef"), ("Secret", "secretRef")):
            if name := dig(source, key, "name"):
                for file in workload.stored_files(kind, name):
                    text = file.text if isinstance(file.text, str) else None
                    yield f"{dig(source, 'prefix') or ''}{file.path}", text
    for variable in listed(dig(container, "env")):
        value = None if dig(variable, "valueFrom") else dig(variable, "value") or ""
        yield str(dig(variable, "name")), value if isinstance(value, str) else None


def _interpret(conf: NovaConf) -> None:
    cluster = ceph_globals(conf.ceph_conf)
    if not cluster.get("fsid") and (monitors := cluster.get("mon_host")):
        # Without an id, the same monitors mean the same cluster.
        names = ",".join(sorted(re.split(r"[,;\s]+", monitors)))
        cluster["fsid"] = str(uuid.uuid5(uuid.NAMESPACE_DNS, names))
    try:
        conf.settings = map_options(with_nova_defaults(conf.options), cluster).validated()
    except UnreadableOptions as error:
        conf.faults.append(str(error))
        return
    if (client := conf.settings.images.chosen.ceph_client) and not client.fsid:
        conf.faults.append("it mounts no ceph.conf with an `fsid` or `mon_host` from the stack")
    mode, models = conf.libvirt("cpu_mode", "host-model"), as_items(conf.libvirt("cpu_models"))
    conf.guest = GuestCpu(mode, tuple(models), conf.settings.cpu_extra_flags)
