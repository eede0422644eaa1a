"""From the nova.conf options of a set of hosts to the settings of a fleet file."""

import dataclasses
from typing import Any

from novapool.fleet.document import KeyPath
from novapool.fleet.errors import FleetError, Location
from novapool.fleet.settings import HOST_MODES, Settings
from novapool.fleet.validation import validate
from novapool.importers.mosk.notes import Kind
from novapool.importers.mosk.options import Options, Stated
from novapool.importers.mosk.spec import FALSE, Keys, Spec

Values = dict[Keys, Stated]
"""Settings by their key path in a fleet file."""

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


def _word(stated: Stated) -> str:
    return stated.value.strip().lower() if isinstance(stated.value, str) else ""


def _vcpu_type(spec: Spec, options: Options, pool: str) -> Values:
    mode = options.get("cpu_mode", Stated("host-model", ()))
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
            spec.note(Kind.DIFFERENCE, message, models.path)
        return {("vcpu_type",): dataclasses.replace(mode, value=_word(mode))}
    elif _word(mode) == "none":
        message = "a fleet file has no mode `none`; host-model stands in"
        spec.note(Kind.DIFFERENCE, message, mode.path)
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
