"""The options that a nova-compute container starts with, and the pool's settings that they mean."""

import posixpath
import re
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from novapool.cpu import GuestCpu
from novapool.fleet.settings import Settings
from novapool.readback.conf import Options, is_true, read_ceph_conf, read_ini, section_name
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
    stored_files,
)

_CONFIG_ARGUMENT = re.compile(r"""--config-(file|dir)[= ]+["']?([^\s"';]+)""")
_NOVA_SECTION = re.compile(r"^\[(DEFAULT|libvirt|workarounds)\]", re.MULTILINE)
# oslo.config lets such a variable override any file.
_VARIABLE = re.compile(r"OS_(DEFAULT|LIBVIRT|WORKAROUNDS|VNC|SPICE|SERIAL_CONSOLE)__(\w+)")
_CREDENTIALS = ("transport_url",)
_MODES = ("host-model", "host-passthrough", "custom", "none")
_BACKENDS = {"qcow2": "qcow2", "raw": "raw", "flat": "raw", "lvm": "lvm", "rbd": "ceph"}


@dataclass
class NovaConf:
    options: Options = field(default_factory=dict)
    settings: Settings | None = None
    """None if the configuration cannot be read."""
    guest: GuestCpu | None = None
    faults: list[str] = field(default_factory=list)
    """What cannot be read. They name files and options, and never quote a value."""

    def libvirt(self, name: str, default: str = "") -> str:
        return self.options.get(("libvirt", name)) or default


def read_nova_conf(workload: FoundWorkload) -> NovaConf:
    conf, container = NovaConf(), workload.roles[NOVA_COMPUTE]
    files = files_in_order(workload, container)
    for file in files:
        if isinstance(file.text, str):
            options, refused = read_ini(file.text)
            conf.options |= options
            if refused:
                conf.faults.append(f"line {refused} of {file.path} is not INI")
        elif file.kind == "ConfigMap" or file.name == "nova.conf":
            # Beside a readable nova.conf, a Secret that is not is taken to hold credentials.
            why = "is not known before `up`" if file.source else "comes from outside the stack"
            conf.faults.append(f"{file.path} {why}")
    if not conf.options and not conf.faults:
        conf.faults.append("it mounts no nova.conf from a ConfigMap or Secret of the stack")
    if holds_unknown([dig(container, "command"), dig(container, "args")]):
        conf.faults.append("its command is not known before `up`")
    for name, value in variables(workload, container):
        if (variable := _VARIABLE.fullmatch(name)) and variable[2].lower() not in _CREDENTIALS:
            if isinstance(value, str):
                conf.options[section_name(variable[1]), variable[2].lower()] = value
            else:
                conf.faults.append(f"the value of the variable {name} is not known")
    if not conf.faults:
        _interpret(conf, workload.files)
    return conf


def files_in_order(workload: FoundWorkload, container: Any) -> list[MountedFile]:
    """The files that Nova reads, each overriding those before it."""
    own = sorted(workload.files_of(container), key=lambda file: file.path)
    arguments = _CONFIG_ARGUMENT.findall(command_line(container))
    named = [
        file
        for kind, path in arguments
        for file in own
        if (_is_at(file, path) if kind == "file" else _is_in(file, path))
    ]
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


def variables(workload: FoundWorkload, container: Any) -> Iterator[tuple[str, Any]]:
    for source in listed(dig(container, "envFrom")):
        for kind, key in (("ConfigMap", "configMapRef"), ("Secret", "secretRef")):
            if name := dig(source, key, "name"):
                for file in stored_files(workload.resource, kind, name, None, workload.stores):
                    yield f"{dig(source, 'prefix') or ''}{file.path}", file.text
    for variable in listed(dig(container, "env")):
        value = UNKNOWN if dig(variable, "valueFrom") else dig(variable, "value") or ""
        yield str(dig(variable, "name")), value


def _interpret(conf: NovaConf, files: list[MountedFile]) -> None:
    mode, backend = conf.libvirt("cpu_mode", "host-model"), conf.libvirt("images_type", "default")
    if backend == "default":
        cow = conf.options.get(("DEFAULT", "use_cow_images"), "true")
        backend = "qcow2" if is_true(cow) else "raw"
    for name, known in (("cpu_mode", mode in _MODES), ("images_type", backend in _BACKENDS)):
        if not known:
            conf.faults.append(f"[libvirt] {name} has a value that the pack does not know")
            return
    models = conf.libvirt("cpu_models") or conf.libvirt("cpu_model")
    images: dict[str, Any] = {"backend": _BACKENDS[backend]}
    if backend == "lvm" and (group := conf.libvirt("images_volume_group")):
        images["lvm"] = {"volume_group": group}
    if backend == "rbd":
        images["ceph"] = _ceph(conf, files)
    machine_type = re.search(r"x86_64=([^,\s]+)", conf.libvirt("hw_machine_type"))
    skip = conf.options.get(("workarounds", "skip_cpu_compare_on_dest"))
    try:
        conf.settings = settings = Settings.model_validate(
            {
                "vcpu_type": models or ("qemu64" if mode in ("custom", "none") else mode),
                "cpu_extra_flags": conf.libvirt("cpu_model_extra_flags"),
                "skip_cpu_compare_on_dest": is_true(skip),
                "virt_type": conf.libvirt("virt_type", "kvm"),
                "machine_type": machine_type and machine_type[1],
                "images": images,
            }
        )
    except ValidationError as error:
        keys = {".".join(k for k in each["loc"] if isinstance(k, str)) for each in error.errors()}
        conf.faults.append(f"its options give no valid {', '.join(sorted(keys))}")
        return
    conf.guest = GuestCpu(mode, settings.vcpu_type if models else (), settings.cpu_extra_flags)


def _ceph(conf: NovaConf, files: list[MountedFile]) -> dict[str, Any]:
    path = conf.libvirt("images_rbd_ceph_conf", "/etc/ceph/ceph.conf")
    found = [file for file in files if file.path == path]
    found = found or [file for file in files if file.name == posixpath.basename(path)]
    cluster = read_ceph_conf(found[0].text) if found and isinstance(found[0].text, str) else {}
    fsid = cluster.get("fsid")
    if not fsid and (monitors := cluster.get("mon_host")):
        # Without an id, the same monitors mean the same cluster.
        names = ",".join(sorted(re.split(r"[,;\s]+", monitors)))
        fsid = str(uuid.uuid5(uuid.NAMESPACE_DNS, names))
    if not fsid:
        conf.faults.append("it mounts no ceph.conf with an `fsid` or `mon_host` from the stack")
    return {
        "fsid": fsid,
        "pool": conf.libvirt("images_rbd_pool", "rbd"),
        "secret_uuid": conf.libvirt("rbd_secret_uuid") or None,
    }
