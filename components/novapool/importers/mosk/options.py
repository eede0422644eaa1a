"""The nova.conf options that one level of an OpenStackDeployment sets, as MOSK works them out.

A level is the whole `spec` or one entry of `spec.nodes`. Within a level raw chart values beat
`features`; an entry beats both at the top. It can add and replace options, but never remove one.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any

from novapool.fleet.document import KeyPath
from novapool.fleet.errors import FleetError, Location
from novapool.fleet.features import FEATURES
from novapool.fleet.features.option import Option
from novapool.fleet.releases import Release
from novapool.fleet.settings import HOST_MODES, Settings
from novapool.fleet.validation import validate
from novapool.importers.mosk.spec import FALSE, Keys, NoteKind, Spec
from novapool.readback.carry import Blocks, hazard, unescaped

_RAW = {
    "libvirt": (
        "cpu_mode",
        "cpu_models",
        "cpu_model_extra_flags",
        "virt_type",
        "hw_machine_type",
        "images_type",
        "images_volume_group",
        "images_rbd_pool",
        "rbd_user",
        "rbd_secret_uuid",
        "volume_use_multipath",
    ),
    "ephemeral_storage_encryption": ("enabled", "cipher", "key_size"),
    "workarounds": ("skip_cpu_compare_on_dest",),
}
_FLAGS = ("enabled", "volume_use_multipath", "skip_cpu_compare_on_dest")

BACKEND = ("images", "backend")
ENCRYPTED = ("images", "encryption", "enabled")

_PLAIN = {
    "cpu_model_extra_flags": ("cpu_extra_flags",),
    "live_migration_interface": ("live_migration_interface",),
    "virt_type": ("virt_type",),
    "skip_cpu_compare_on_dest": ("skip_cpu_compare_on_dest",),
    "volume_use_multipath": ("volumes", "multipath"),
}
_BY_BACKEND = {
    "lvm": {
        "images_volume_group": ("images", "lvm", "volume_group"),
        "enabled": ENCRYPTED,
        "cipher": ("images", "encryption", "cipher"),
        "key_size": ("images", "encryption", "key_size"),
    },
    "ceph": {
        "images_rbd_pool": ("images", "ceph", "pool"),
        "rbd_user": ("images", "ceph", "user"),
        "rbd_secret_uuid": ("images", "ceph", "secret_uuid"),
    },
}
_BACKENDS = {"rbd": "ceph", "default": "qcow2", "flat": "raw"}

# What MOSK sets without being told.
_IMPLIED = {
    "DEFAULT.initial_cpu_allocation_ratio": "8.0",
    "DEFAULT.initial_ram_allocation_ratio": "1.0",
    "DEFAULT.initial_disk_allocation_ratio": "1.6",
    "DEFAULT.resume_guests_state_on_host_boot": "true",
    "libvirt.live_migration_permit_auto_converge": "true",
}


@dataclass(frozen=True)
class Sourced:
    value: Any
    path: Keys
    """Where the OpenStackDeployment says so, or the key that implies it."""


Options = dict[str, Sourced]
"""By the option's name, which is unique among those that are carried over."""


def read_options(spec: Spec, level: Keys) -> Options:
    """`level` is `()` or `("nodes", LABEL)`."""
    features = _features(spec, (*level, "features", "nova"))
    raw = _raw(spec, raw_conf(level))
    for name, stated in features.items():
        if name in raw and raw[name].value != stated.value:
            spec.note(NoteKind.LEFT_OUT, f"the raw value of {name} beats it", stated.path)
    return features | raw


def raw_conf(level: Keys) -> Keys:
    """Where a level has the chart's `conf`."""
    values = ("nova_compute", "values") if level else ("values",)
    return (*level, "services", "compute", "nova", *values, "conf")


def unwrapped(value: Any) -> Any:
    """A raw value, with the chart's way to write a list undone."""
    listed = isinstance(value, dict) and value.get("type") in ("csv", "multistring")
    return value.get("values") if listed else value


def _features(spec: Spec, nova: Keys) -> Options:
    options: Options = {}
    if interface := spec.take(*nova, "live_migration_interface"):
        options["live_migration_interface"] = Sourced(
            interface, (*nova, "live_migration_interface")
        )
    if vcpu_type := spec.take(*nova, "vcpu_type"):
        at = (*nova, "vcpu_type")
        if isinstance(vcpu_type, str) and vcpu_type.strip().lower() in HOST_MODES:
            options["cpu_mode"] = Sourced(vcpu_type, at)
        else:
            options |= {"cpu_mode": Sourced("custom", at), "cpu_models": Sourced(vcpu_type, at)}
    return options | _images(spec, (*nova, "images"))


def _images(spec: Spec, images: Keys) -> Options:
    options: Options = {}
    at = (*images, "backend")
    if backend := spec.take(*at):
        options["images_type"] = Sourced(backend, at)
    if not (isinstance(backend, str) and backend.strip().lower() == "lvm"):
        for key in ("lvm", "encryption"):
            if spec.take(*images, key):
                message = "counts in MOSK only beside `backend: lvm`"
                spec.note(NoteKind.LEFT_OUT, message, (*images, key))
        return options

    group = (*images, "lvm", "volume_group")
    options["images_volume_group"] = Sourced(spec.take(*group) or "nova-vol", group)
    encryption = (*images, "encryption")
    if spec.flag(*encryption, "enabled"):
        options["enabled"] = Sourced(True, (*encryption, "enabled"))
        for key, default in (("cipher", "aes-xts-plain64"), ("key_size", "256")):
            options[key] = Sourced(spec.take(*encryption, key) or default, (*encryption, key))
    return options


def _raw(spec: Spec, conf: Keys) -> Options:
    paths = {name: (*conf, "nova", part, name) for part, names in _RAW.items() for name in names}
    paths["live_migration_interface"] = (*conf, "libvirt", "live_migration_interface")
    if spec.peek(*paths["cpu_models"]) is None:
        paths["cpu_models"] = (*conf, "nova", "libvirt", "cpu_model")  # Its name up to Stein.
    options: Options = {}
    for name, path in paths.items():
        value = spec.flag(*path) if name in _FLAGS else unwrapped(spec.take(*path))
        if value is not None:
            options[name] = Sourced(value, path)
    cow = (*conf, "nova", "DEFAULT", "use_cow_images")
    if (value := spec.peek(*cow)) is not None:  # Not taken, as it also goes into `nova_conf`.
        options["use_cow_images"] = Sourced(value, cow)
    return options


Values = dict[Keys, Sourced]
"""Settings by their key path in a fleet file."""


def settings_of(spec: Spec, options: Options, pool: str) -> Values:
    values = _vcpu_type(spec, options, pool) | _machine_type(spec, options)
    values |= {key: options[name] for name, key in _PLAIN.items() if name in options}
    if stated := options.get("images_type"):
        backend = _BACKENDS.get(_word(stated), _word(stated))
        cow = options.get("use_cow_images")
        if _word(stated) == "default" and cow and _word(cow) in FALSE:
            backend = "raw"
        values[BACKEND] = dataclasses.replace(stated, value=backend)
        keys = _BY_BACKEND.get(backend, {})
        values |= {key: options[name] for name, key in keys.items() if name in options}
    return values


def nested(values: Values) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, stated in values.items():
        node = tree
        for name in key[:-1]:
            node = node.setdefault(name, {})
        node[key[-1]] = stated.value
    return tree


def checked(spec: Spec, values: Values) -> dict[str, Any]:
    """The values as a fleet file writes them. Faults are reported at their MOSK lines."""

    def locate(path: KeyPath) -> Location:
        near = (stated for key, stated in values.items() if key == tuple(path[: len(key)]))
        return spec.locate(next((stated.path for stated in near), ()))

    try:
        settings = validate(Settings, nested(values), locate)
    except FleetError as error:
        spec.problems += error.problems
        return {}
    data = settings.model_dump(mode="json", exclude_unset=True)
    if len(data.get("vcpu_type", ())) == 1:
        (data["vcpu_type"],) = data["vcpu_type"]
    return data


def _word(stated: Sourced) -> str:
    return stated.value.strip().lower() if isinstance(stated.value, str) else ""


def _vcpu_type(spec: Spec, options: Options, pool: str) -> Values:
    mode = options.get("cpu_mode", Sourced("host-model", ()))
    models = options.get("cpu_models")
    if _word(mode) == "custom":
        if models and models.value:
            return {("vcpu_type",): models}
        spec.refuse(mode.path, "`custom` needs `cpu_models`")
    elif _word(mode) in HOST_MODES:
        if models and models.value:
            message = (
                f"MOSK keeps these cpu_models beside {_word(mode)} in pool {pool}, which Nova "
                "refuses at start-up; here that pool has the mode alone"
            )
            spec.note(NoteKind.DIFFERENCE, message, models.path)
        return {("vcpu_type",): dataclasses.replace(mode, value=_word(mode))}
    elif _word(mode) == "none":
        message = "a fleet file has no mode `none`; host-model stands in"
        spec.note(NoteKind.DIFFERENCE, message, mode.path)
        return {("vcpu_type",): dataclasses.replace(mode, value="host-model")}
    else:
        spec.refuse(mode.path, "must be host-model, host-passthrough, custom or none")
    return {}


def _machine_type(spec: Spec, options: Options) -> Values:
    if not (stated := options.get("hw_machine_type")):
        return {}
    items = stated.value if isinstance(stated.value, list) else [stated.value]
    if not all(isinstance(item, str) for item in items):
        spec.refuse(stated.path, "must be a list of ARCH=TYPE")
        return {}
    pairs = (part.partition("=") for item in items for part in item.split(",") if part.strip())
    types = {arch.strip(): name.strip() for arch, _, name in pairs}
    return {("machine_type",): dataclasses.replace(stated, value=types.get("x86_64"))}


def beyond(defaults: Blocks, blocks: Blocks) -> Blocks:
    """What a pool must state itself."""
    own: Blocks = {}
    for key in FEATURES:
        inherited, wanted = defaults.get(key, {}), blocks.get(key, {})
        for name in inherited | wanted:
            if inherited.get(name) != wanted.get(name):
                own.setdefault(key, {})[name] = wanted.get(name)
    return own


class LevelFeatures:
    """`()` or `("nodes", LABEL)`. A label's values beat the global ones, of whichever kind."""

    def __init__(self, spec: Spec, level: Keys, release: Release) -> None:
        self._spec, self._level, self._release = spec, level, release
        self._levels: list[Keys] = []
        self._found: list[Keys] = []

    def find(self, option: Option) -> Any:
        self._levels, self._found = [self._level], []
        value, features = option.value_in(self), (*self._level, "features")
        if self._level and not any(path[: len(features)] == features for path in self._found):
            self._levels.append(())
            value = option.value_in(self)
        return value or _IMPLIED.get(option.name or "", value)

    def refuse(self, message: str) -> None:
        self._spec.note(NoteKind.LEFT_OUT, message, self._found[0])

    def option(self, *names: str) -> Any:
        paths = [(*raw_conf(at), "nova", *n.split(".", 1)) for at in self._levels for n in names]
        if (value := unwrapped(self._take(paths))) is not None:
            *_, section, name = self._found[-1]
            if why := hazard((section, name), value, self._release):
                self.leave_out(why)
                return None
        return unescaped(value)

    def feature(self, path: str) -> Any:
        return self._take([(*level, "features", *path.split(".")) for level in self._levels])

    def leave_out(self, message: str) -> None:
        self._spec.note(NoteKind.LEFT_OUT, message, self._found[-1])

    def _take(self, paths: list[Keys]) -> Any:
        for path in paths:
            if (value := self._spec.take(*path)) is not None:
                self._found.append(path)
                return value
        return None
