"""From the options of a nova.conf to the settings of a fleet file.

`import_options` gives all that a fleet file can hold of one host's options. `map_options` is its
core, for the basic settings alone. The policy pack and `import-mosk` call that directly.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote

from pydantic import BaseModel, ValidationError

from novapool.base.data import as_items, as_list, is_true, nested, without_empty
from novapool.fleet.backends import BACKENDS, backend_for
from novapool.fleet.control_plane import Keystone, MessageBus
from novapool.fleet.nova_options.written import presets
from novapool.fleet.raw_conf import Place, place_of, spelt
from novapool.fleet.releases import Release
from novapool.fleet.settings import HOST_MODES, Settings
from novapool.fleet.storage import Encryption
from novapool.readback.carry import (
    BUS_KINDS,
    OVSDB,
    STORAGE_ADDRESS,
    bus_kinds,
    carry_ceph_conf,
    carry_options,
    put,
)
from novapool.readback.conf import Options, ceph_globals

Keys = tuple[str, ...]
"""A path of keys in a YAML file."""

CPU_MODE = ("libvirt", "cpu_mode")
CPU_MODELS = ("libvirt", "cpu_models")
CPU_FLAGS = ("libvirt", "cpu_model_extra_flags")
MACHINE_TYPES = ("libvirt", "hw_machine_type")
IMAGES_TYPE = ("libvirt", "images_type")
USE_COW_IMAGES = ("DEFAULT", "use_cow_images")
TRANSPORT_URL = ("DEFAULT", "transport_url")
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
_BUS_TLS = ("oslo_messaging_rabbit", "ssl")
_KEYSTONE = {
    "auth_url": "auth_url",
    "user": "username",
    "project": "project_name",
    "user_domain": "user_domain_name",
    "project_domain": "project_domain_name",
    "region": "region_name",
}
_CONTROL_PLANE_OPTIONS = {
    "message_bus": [TRANSPORT_URL, _BUS_TLS, *BUS_KINDS],
    "keystone": [("placement", name) for name in _KEYSTONE.values()],
}
# The start scripts of OpenStack-Helm and its offspring hold each as NAME_interface or
# NAME_network_cidr. The last gives `my_ip`, which is what Cinder is told.
_INTERFACES = {
    "migration": "live_migration_interface",
    "client": "console_interface",
    "hypervisor": "volumes.interface",
}
_ADDRESSES = {
    "console_interface": [
        ("vnc", "server_proxyclient_address"),
        ("spice", "server_proxyclient_address"),
        ("serial_console", "proxyclient_address"),
    ],
    "volumes.interface": [STORAGE_ADDRESS, ("DEFAULT", "my_ip")],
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


class Imported(NamedTuple):
    settings: dict[str, Any]
    """A pool's keys, as a fleet file writes them."""
    control_plane: dict[str, Any]
    """Without passwords."""
    notes: list[str]
    """What is not carried over, and why. They name options, and never quote a value."""


def import_options(
    options: Options,
    release: Release,
    ceph_conf: str = "",
    script_variables: Mapping[str, Collection[str]] | None = None,
) -> Imported:
    """What a host with these options, from `read_nova_conf`, has. Raises UnreadableOptions.

    `ceph_conf` is the text of the ceph.conf that they name. `script_variables` holds the values
    that the pod's start scripts give to each variable.
    """
    mapped = map_options(with_nova_defaults(options), ceph_globals(ceph_conf))
    basics, notes = mapped.validated(), list[str]()
    plane = _control_plane(options, release, notes)
    notes += (f"{spelt(caveat.place)} {caveat.text}" for caveat in mapped.caveats)
    of_plane = (place for key in plane for place in _CONTROL_PLANE_OPTIONS[key])
    taken = {*mapped.taken, *of_plane, OVSDB, STORAGE_ADDRESS}
    carried, left_out = carry_options(options, taken, release)
    settings = _as_written(basics, notes) | carried
    _add_networks(settings, options, script_variables or {}, notes)
    settings |= carry_ceph_conf(ceph_conf, notes)
    notes += left_out
    if chosen := sorted(presets(basics) - options.keys()):
        names = ", ".join(map(spelt, chosen))
        notes.append(f"novapool's own choice replaces Nova's default for {names}")
    return Imported(settings, plane, notes)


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


def _as_written(basics: Settings, notes: list[str]) -> dict[str, Any]:
    """The CPU and the backend are written out even where they are novapool's defaults."""
    images, backend = basics.images, basics.images.chosen
    settings = basics.model_dump(mode="json", exclude_defaults=True)
    settings["vcpu_type"] = ", ".join(basics.vcpu_type)
    settings["images"] = images.model_dump(mode="json", exclude_unset=True)
    if not images.encryption.enabled:
        settings["images"].pop("encryption", None)
    for key in (*backend.required, *backend.field_options):
        if key not in backend.model_fields_set:
            notes.append(f"fill in `images.{backend.kind}.{key}`")
    return settings


def _add_networks(
    settings: dict[str, Any],
    options: Options,
    variables: Mapping[str, Collection[str]],
    notes: list[str],
) -> None:
    for name, key in _INTERFACES.items():
        interfaces = set(variables.get(f"{name}_interface", ()))
        # 0/0 is the scripts' fallback, the default route.
        given = interfaces - {""} or set(variables.get(f"{name}_network_cidr", ())) - {"", "0/0"}
        if key == "volumes.interface" and _is_address(options.get(STORAGE_ADDRESS)):
            given = set()  # It beats `my_ip`.
        if len(given) > 1:
            notes.append(f"set `{key}`: its start scripts name several interfaces for that")
        elif given and (why := put(settings, Settings, key, min(given))):
            notes.append(f"not carried over: {name}_interface of its start script: {why}")
        elif not given and any(_is_address(options.get(at)) for at in _ADDRESSES.get(key, ())):
            notes.append(f"set `{key}`: its nova.conf gives one host's address, and no interface")
        elif not given and interfaces:
            notes.append(f"see to `{key}`: its start script names no interface for that")
    if settings.get("console_interface") == settings.get("live_migration_interface"):
        settings.pop("console_interface", None)

    if any(section == "os_vif_contrail_vrouter" for section, _ in options):
        put(settings, Settings, "network_agent.ovsdb", "none")
    elif OVSDB in options and (
        why := put(settings, Settings, "network_agent.ovsdb", options[OVSDB])
    ):
        notes.append(f"not carried over: {spelt(OVSDB)}: {why}")


def _is_address(value: object) -> bool:
    return isinstance(value, str) and value not in ("", "0.0.0.0", "127.0.0.1") and "$" not in value


def _control_plane(stated: Options, release: Release, notes: list[str]) -> dict[str, Any]:
    options = {place: value for place, value in stated.items() if isinstance(value, str)}
    keystone = {key: options.get(("placement", name)) for key, name in _KEYSTONE.items()}
    if bus := _message_bus(options):
        flags = {place: is_true(options[place]) for place in BUS_KINDS if place in options}
        kinds, left = bus_kinds(flags, release)
        bus |= kinds
        notes += (f"not carried over: {spelt(place)}: {why}" for place, why in left.items())
    return without_empty({"message_bus": bus, "keystone": _valid(Keystone, keystone)})


def _message_bus(options: Options) -> dict[str, Any] | None:
    url = options.get(TRANSPORT_URL, "")
    nodes, _, virtual_host = url.removeprefix("rabbit://").partition("?")[0].partition("/")
    logins = [node.rpartition("@") for node in nodes.split(",")]
    if url.count("@") != nodes.count("@") or not all(":" in login for login, _, _ in logins):
        return None  # The URL may have been cut inside a password.
    bus = {
        "hosts": [host for _, _, host in logins],
        "user": unquote(logins[0][0].partition(":")[0]),
        "virtual_host": unquote(virtual_host),
        "tls": is_true(options.get(_BUS_TLS)),
    }
    return _valid(MessageBus, bus)


def _valid(model: type[BaseModel], values: dict[str, Any]) -> dict[str, Any] | None:
    try:
        valid = model.model_validate(without_empty(values))
    except ValidationError:
        return None
    return valid.model_dump(mode="json", exclude_defaults=True)
