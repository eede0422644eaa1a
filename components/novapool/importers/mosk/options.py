"""The nova.conf options that one level of an OpenStackDeployment sets, as MOSK works them out.

A level is the whole `spec` or one entry of `spec.nodes`. Within a level raw chart values beat
`features`; an entry beats both at the top. It can add and replace options, but never remove one.
"""

from dataclasses import dataclass
from typing import Any

from novapool.fleet.settings import HOST_MODES
from novapool.importers.mosk.notes import Kind
from novapool.importers.mosk.spec import Keys, Spec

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


@dataclass(frozen=True)
class Stated:
    value: Any
    path: Keys
    """Where the OpenStackDeployment says so, or the key that implies it."""


Options = dict[str, Stated]
"""By the option's name, which is unique among those that are carried over."""


def read_options(spec: Spec, level: Keys) -> Options:
    """`level` is `()` or `("nodes", LABEL)`."""
    features = _features(spec, (*level, "features", "nova"))
    raw = _raw(spec, raw_conf(level))
    for name, stated in features.items():
        if name in raw and raw[name].value != stated.value:
            spec.note(Kind.LEFT_OUT, f"the raw value of {name} beats it", stated.path)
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
        options["live_migration_interface"] = Stated(interface, (*nova, "live_migration_interface"))
    if vcpu_type := spec.take(*nova, "vcpu_type"):
        at = (*nova, "vcpu_type")
        if isinstance(vcpu_type, str) and vcpu_type.strip().lower() in HOST_MODES:
            options["cpu_mode"] = Stated(vcpu_type, at)
        else:
            options |= {"cpu_mode": Stated("custom", at), "cpu_models": Stated(vcpu_type, at)}
    return options | _images(spec, (*nova, "images"))


def _images(spec: Spec, images: Keys) -> Options:
    options: Options = {}
    at = (*images, "backend")
    if backend := spec.take(*at):
        options["images_type"] = Stated(backend, at)
    if not (isinstance(backend, str) and backend.strip().lower() == "lvm"):
        for key in ("lvm", "encryption"):
            if spec.take(*images, key):
                message = "counts in MOSK only beside `backend: lvm`"
                spec.note(Kind.LEFT_OUT, message, (*images, key))
        return options

    group = (*images, "lvm", "volume_group")
    options["images_volume_group"] = Stated(spec.take(*group) or "nova-vol", group)
    encryption = (*images, "encryption")
    if spec.flag(*encryption, "enabled"):
        options["enabled"] = Stated(True, (*encryption, "enabled"))
        for key, default in (("cipher", "aes-xts-plain64"), ("key_size", "256")):
            options[key] = Stated(spec.take(*encryption, key) or default, (*encryption, key))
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
            options[name] = Stated(value, path)
    cow = (*conf, "nova", "DEFAULT", "use_cow_images")
    if (value := spec.peek(*cow)) is not None:  # Not taken, as it also goes into `nova_conf`.
        options["use_cow_images"] = Stated(value, cow)
    return options
