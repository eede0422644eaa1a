"""From the options of a nova.conf to the basic settings of a fleet file.

This is the one mapping of the policy pack and of every importer.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from pydantic import ValidationError

from novapool.base.data import as_items, as_list, is_true, nested
from novapool.fleet.backends import BACKENDS, backend_for
from novapool.fleet.raw_conf import Place, place_of, spelt
from novapool.fleet.settings import HOST_MODES, Settings
from novapool.fleet.storage import Encryption
from novapool.readback.conf import Options

Keys = tuple[str, ...]
"""A path of keys in a YAML file."""

CPU_MODE = ("libvirt", "cpu_mode")
CPU_MODELS = ("libvirt", "cpu_models")
CPU_FLAGS = ("libvirt", "cpu_model_extra_flags")
MACHINE_TYPES = ("libvirt", "hw_machine_type")
IMAGES_TYPE = ("libvirt", "images_type")
USE_COW_IMAGES = ("DEFAULT", "use_cow_images")
ENCRYPTION = {key: ("ephemeral_storage_encryption", key) for key in Encryption.model_fields}
_VIRT_TYPE = ("libvirt", "virt_type")
_SKIP_COMPARE = ("workarounds", "skip_cpu_compare_on_dest")
_MULTIPATH = ("libvirt", "volume_use_multipath")
SWITCHES = (_SKIP_COMPARE, _MULTIPATH, ENCRYPTION["enabled"])
"""The options below that are true or false."""
MAPPED = (
    *(CPU_MODE, CPU_MODELS, CPU_FLAGS, _VIRT_TYPE, MACHINE_TYPES, IMAGES_TYPE),
    *(place_of(name) for backend in BACKENDS.values() for name in backend.field_options.values()),
    *(_MULTIPATH, *ENCRYPTION.values(), _SKIP_COMPARE),
)
"""The options that `map_options` can turn into settings."""

_NOVA_DEFAULTS: Options = {
    IMAGES_TYPE: "default",
    _SKIP_COMPARE: "false",
    ENCRYPTION["key_size"]: "512",
    **{place_of(k): v for backend in BACKENDS.values() for k, v in backend.nova_defaults.items()},
}


class UnreadableOptions(ValueError):
    """The options amount to no valid settings. The message quotes no value."""


class Caveat(NamedTuple):
    place: Place
    text: str
    """Continues a sentence that starts with the option."""
    outcome: Literal["stand-in", "unset", "unreadable"]
    """The nearest setting stands in; or Nova would not start; or the value is none of Nova's."""


@dataclass
class Mapped:
    values: dict[Keys, Any] = field(default_factory=dict)
    """The basic settings, not yet validated."""
    sources: dict[Keys, Place] = field(default_factory=dict)
    """The option that each came from."""
    taken: set[Place] = field(default_factory=set)
    """The options that these settings stand for, whether they are stated or not."""
    caveats: list[Caveat] = field(default_factory=list)

    def add(self, source: Place, keys: Keys, value: Any) -> None:
        self.values[keys], self.sources[keys] = value, source

    def copy(self, options: Options, source: Place, *keys: str) -> None:
        self.taken.add(source)
        if source in options:
            value = options[source]
            self.add(source, keys, is_true(value) if source in SWITCHES else value)

    def validated(self) -> Settings:
        """Raises UnreadableOptions."""
        for caveat in self.caveats:
            if caveat.outcome == "unreadable":
                raise UnreadableOptions(f"{spelt(caveat.place)} {caveat.text}")
        try:
            return Settings.model_validate(nested(self.values))
        except ValidationError as error:
            paths = (detail["loc"] for detail in error.errors())
            keys = {".".join(key for key in path if isinstance(key, str)) for path in paths}
        raise UnreadableOptions(f"its options give no valid {', '.join(sorted(keys))}")


def with_nova_defaults(options: Options) -> Options:
    """The options of a whole nova.conf, with Nova's defaults where they are not novapool's."""
    stated = {place: value for place, value in options.items() if value not in (None, "")}
    return _NOVA_DEFAULTS | stated


def map_options(options: Options, ceph_conf: Mapping[str, str] | None = None) -> Mapped:
    """The basic settings that these options state. `ceph_conf` holds Ceph's global options."""
    mapped = Mapped(taken={CPU_MODE, CPU_MODELS, MACHINE_TYPES, IMAGES_TYPE})
    _map_cpu(mapped, options)
    mapped.copy(options, _VIRT_TYPE, "virt_type")
    mapped.copy(options, _SKIP_COMPARE, "skip_cpu_compare_on_dest")
    mapped.copy(options, _MULTIPATH, "volumes", "multipath")
    if MACHINE_TYPES in options:
        _map_machine_type(mapped, options[MACHINE_TYPES])
    if IMAGES_TYPE in options:
        _map_images(mapped, options, ceph_conf or {})
    return mapped


def _map_cpu(mapped: Mapped, options: Options) -> None:
    mode, models = options.get(CPU_MODE, "host-model"), options.get(CPU_MODELS)
    mapped.copy(options, CPU_FLAGS, "cpu_extra_flags")
    if mode == "custom" and models:
        mapped.add(CPU_MODELS, ("vcpu_type",), models)
    elif mode == "custom":
        mapped.caveats.append(Caveat(CPU_MODE, "is `custom`, which needs `cpu_models`", "unset"))
    elif mode in HOST_MODES:
        mapped.add(CPU_MODE, ("vcpu_type",), mode)
    elif mode == "none":
        # Nova's _get_guest_cpu_model_config returns an empty CPU before it adds the extra flags.
        # QEMU then takes its default, which is qemu64 on x86, as Nova assumes for its traits.
        mapped.add(CPU_MODE, ("vcpu_type",), "qemu64")
        if CPU_FLAGS in options:
            mapped.add(CPU_MODE, ("cpu_extra_flags",), [])
        text = (
            "is `none`, which a fleet file does not have; qemu64 without extra flags stands in, "
            "as that is what x86 guests get under `none`"
        )
        mapped.caveats.append(Caveat(CPU_MODE, text, "stand-in"))
    else:
        text = "must be host-model, host-passthrough, custom or none"
        mapped.caveats.append(Caveat(CPU_MODE, text, "unreadable"))
    if models and mode in (*HOST_MODES, "none"):
        text = f"is set beside {mode}, which Nova refuses at start-up; only the mode is kept"
        mapped.caveats.append(Caveat(CPU_MODELS, text, "stand-in"))


def _map_machine_type(mapped: Mapped, value: Any) -> None:
    if not all(isinstance(item, str) for item in as_list(value)):
        mapped.caveats.append(Caveat(MACHINE_TYPES, "must be a list of ARCH=TYPE", "unreadable"))
        return
    pairs = (item.partition("=") for item in as_items(value))
    types = {arch.strip(): name.strip() for arch, _, name in pairs}
    mapped.add(MACHINE_TYPES, ("machine_type",), types.get("x86_64"))


def _map_images(mapped: Mapped, options: Options, ceph_conf: Mapping[str, str]) -> None:
    copies_on_write = is_true(options.get(USE_COW_IMAGES, True))
    if not (backend := backend_for(options[IMAGES_TYPE], use_cow_images=copies_on_write)):
        known = ", ".join(name for other in BACKENDS.values() for name in other.images_types)
        mapped.caveats.append(Caveat(IMAGES_TYPE, f"must be {known} or default", "unreadable"))
        return
    mapped.add(IMAGES_TYPE, ("images", "backend"), backend.kind)
    mapped.taken.update(place_of(option) for _, option, _ in backend.model_construct().options(""))
    for key, option in backend.field_options.items():
        mapped.copy(options, place_of(option), "images", backend.kind, key)
    for key, value in backend.fields_in_ceph_conf(ceph_conf).items():
        if value:
            mapped.add(IMAGES_TYPE, ("images", backend.kind, key), value)
    if backend.can_encrypt:
        mapped.taken.update(ENCRYPTION.values())
        for key in ENCRYPTION if is_true(options.get(ENCRYPTION["enabled"])) else ["enabled"]:
            mapped.copy(options, ENCRYPTION[key], "images", "encryption", key)
