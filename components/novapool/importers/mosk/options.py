"""The nova.conf options that one level of an OpenStackDeployment sets, as MOSK works them out.

A level is the whole `spec` or one entry of `spec.nodes`. Within a level raw chart values beat
`features`; an entry beats both at the top. It can add and replace options, but never remove one.
"""

from typing import Any, NamedTuple

from novapool.base.data import nested
from novapool.fleet.backends import ALIASES, BACKENDS, Lvm, Raw, backend_for
from novapool.fleet.document import KeyPath
from novapool.fleet.errors import FleetError, Location
from novapool.fleet.features import FEATURES
from novapool.fleet.features.feature import SettingOption
from novapool.fleet.raw_conf import Place, place_of
from novapool.fleet.releases import Release
from novapool.fleet.settings import HOST_MODES, Settings
from novapool.fleet.validation import validate
from novapool.importers.mosk.implied import implied_options
from novapool.importers.mosk.spec import Spec, raw_conf
from novapool.readback.carry import FeatureKeys, unescaped, why_unsafe
from novapool.readback.settings import (
    CPU_MODE,
    CPU_MODELS,
    ENCRYPTION,
    IMAGES_TYPE,
    MAPPED,
    SWITCHES,
    USE_COW_IMAGES,
    Keys,
    map_options,
)

BACKEND = ("images", "backend")
ENCRYPTED = ("images", "encryption", "enabled")
# The chart's own value, which its start script turns into options.
_INTERFACE = ("chart", "live_migration_interface")
_VOLUME_GROUP = place_of(Lvm.field_options["volume_group"])


class Sourced(NamedTuple):
    value: Any
    path: Keys
    """Where the OpenStackDeployment says so, or the key that implies it."""


SourcedOptions = dict[Place, Sourced]
SourcedSettings = dict[Keys, Sourced]
"""By their key path in a fleet file."""


def read_options(spec: Spec, level: Keys) -> SourcedOptions:
    """`level` is `()` or `("nodes", LABEL)`."""
    features = _features(spec, (*level, "features", "nova"))
    raw = _raw(spec, raw_conf(level))
    for place, stated in features.items():
        if place in raw and raw[place].value != stated.value:
            spec.leave_out(f"the raw value of {place[1]} beats it", stated.path)
    options = features | raw
    if mode := options.get(CPU_MODE):
        options[CPU_MODE] = Sourced(_word(mode), mode.path)
    if backend := options.pop(IMAGES_TYPE, None):
        # MOSK's features name a backend as a fleet file does, and its raw values as Nova does.
        named = BACKENDS.get(ALIASES.get(_word(backend), _word(backend)))
        images_type = named.images_types[0] if named else _word(backend)
        if backend_for(images_type):
            options[IMAGES_TYPE] = Sourced(images_type, backend.path)
        else:
            checked(spec, {BACKEND: backend})  # This reports it, with the nearest name.
    return options


def unwrapped(value: Any) -> Any:
    """A raw value, with the chart's way to write a list undone."""
    listed = isinstance(value, dict) and value.get("type") in ("csv", "multistring")
    return value.get("values") if listed else value


def _features(spec: Spec, nova: Keys) -> SourcedOptions:
    options: SourcedOptions = {}
    if interface := spec.take(*nova, "live_migration_interface"):
        options[_INTERFACE] = Sourced(interface, (*nova, "live_migration_interface"))
    if vcpu_type := spec.take(*nova, "vcpu_type"):
        at = (*nova, "vcpu_type")
        if isinstance(vcpu_type, str) and vcpu_type.strip().lower() in HOST_MODES:
            options[CPU_MODE] = Sourced(vcpu_type, at)
        else:
            options |= {CPU_MODE: Sourced("custom", at), CPU_MODELS: Sourced(vcpu_type, at)}
    return options | _images(spec, (*nova, "images"))


def _images(spec: Spec, images: Keys) -> SourcedOptions:
    options: SourcedOptions = {}
    at = (*images, "backend")
    if backend := spec.take(*at):
        options[IMAGES_TYPE] = Sourced(backend, at)
    if not (isinstance(backend, str) and backend.strip().lower() == Lvm.kind):
        for key in ("lvm", "encryption"):
            if spec.take(*images, key):
                message = "counts in MOSK only beside `backend: lvm`"
                spec.leave_out(message, (*images, key))
        return options

    group = (*images, "lvm", "volume_group")
    options[_VOLUME_GROUP] = Sourced(spec.take(*group) or "nova-vol", group)
    encryption = (*images, "encryption")
    if spec.flag(*encryption, "enabled"):
        options[ENCRYPTION["enabled"]] = Sourced(True, (*encryption, "enabled"))
        for key, default in (("cipher", "aes-xts-plain64"), ("key_size", "256")):
            value = spec.take(*encryption, key) or default
            options[ENCRYPTION[key]] = Sourced(value, (*encryption, key))
    return options


def _raw(spec: Spec, conf: Keys) -> SourcedOptions:
    paths = {place: (*conf, "nova", *place) for place in MAPPED}
    paths[_INTERFACE] = (*conf, "libvirt", "live_migration_interface")
    if spec.peek(*paths[CPU_MODELS]) is None:
        paths[CPU_MODELS] = (*conf, "nova", "libvirt", "cpu_model")  # Its name up to Stein.
    options: SourcedOptions = {}
    for place, path in paths.items():
        value = spec.flag(*path) if place in SWITCHES else unwrapped(spec.take(*path))
        if value is not None:
            options[place] = Sourced(value, path)
    cow = (*conf, "nova", *USE_COW_IMAGES)
    if (value := spec.peek(*cow)) is not None:  # Not taken, as it also goes into `nova_conf`.
        options[USE_COW_IMAGES] = Sourced(value, cow)
    return options


def settings_of(spec: Spec, options: SourcedOptions, pool: str) -> SourcedSettings:
    mapped = map_options({place: stated.value for place, stated in options.items()})
    paths = {place: stated.path for place, stated in options.items()}
    for place, text, outcome in mapped.caveats:
        if outcome == "stand-in":
            spec.differs(f"in pool {pool} it {text}", paths[place])
        else:
            spec.refuse(paths[place], text)
    values = {
        keys: Sourced(value, paths.get(mapped.sources[keys], ()))
        for keys, value in mapped.values.items()
    }
    if BACKEND in values and (name := spec.peek(*values[BACKEND].path)) in ALIASES:
        values[BACKEND] = Sourced(name, values[BACKEND].path)  # MOSK's users know it by this name.
    if _INTERFACE in options:
        values["live_migration_interface",] = options[_INTERFACE]
    return values


def note_inheritance(
    spec: Spec, level: Keys, top: SourcedOptions, own: SourcedOptions, values: SourcedSettings
) -> None:
    """Where MOSK's result is not what the entry seems to say."""
    if IMAGES_TYPE not in own:
        return
    at, backend = own[IMAGES_TYPE].path, values[BACKEND].value
    switch = ENCRYPTION["enabled"]
    encrypted = switch in top and top[switch].value and switch not in own
    if encrypted and ENCRYPTED in values:
        wish = (*level, "features", "nova", "images", "encryption", "enabled")
        if spec.peek(*wish) is not None:
            message = "cannot turn the global encryption off in MOSK, so the pool keeps it"
            spec.leave_out(message, wish)
    elif encrypted:
        message = "MOSK leaves the global encryption on for this backend, which cannot encrypt"
        spec.differs(f"{message}; here it is off", at)
    if IMAGES_TYPE in top and top[IMAGES_TYPE].value == Raw.kind and backend != Raw.kind:
        message = "MOSK keeps force_raw_images and use_cow_images from the global `raw` backend"
        spec.differs(f"{message}; here the pool has Nova's defaults", at)
    group, inherited = own.get(_VOLUME_GROUP), top.get(_VOLUME_GROUP)
    if group and inherited and group.value != inherited.value and not spec.peek(*group.path):
        message = "the global volume group, as MOSK gives this entry nova-vol instead"
        spec.leave_out(message, at)


def checked(spec: Spec, values: SourcedSettings) -> dict[str, Any]:
    """The values as a fleet file writes them. Faults are reported at their MOSK lines."""

    def locate(path: KeyPath) -> Location:
        near = (stated for key, stated in values.items() if key == tuple(path[: len(key)]))
        return spec.locate(next((stated.path for stated in near), ()))

    try:
        settings = validate(Settings, nested({k: v.value for k, v in values.items()}), locate)
    except FleetError as error:
        spec.problems += error.problems
        return {}
    data = settings.model_dump(mode="json", exclude_unset=True)
    if len(data.get("vcpu_type", ())) == 1:
        (data["vcpu_type"],) = data["vcpu_type"]
    return data


def _word(stated: Sourced) -> str:
    return stated.value.strip().lower() if isinstance(stated.value, str) else ""


def beyond(defaults: FeatureKeys, blocks: FeatureKeys) -> FeatureKeys:
    """What a pool must state itself."""
    own: FeatureKeys = {}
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
        self._implied = implied_options(spec)
        self._levels: list[Keys] = []
        self._found: list[Keys] = []

    def find(self, option: SettingOption) -> Any:
        self._levels, self._found = [self._level], []
        value, features = option.value_in(self), (*self._level, "features")
        if self._level and not any(path[: len(features)] == features for path in self._found):
            self._levels.append(())
            value = option.value_in(self)
        return value or self._implied.get(place_of(option.name or ""), value)

    def refuse(self, message: str) -> None:
        self._spec.leave_out(message, self._found[0])

    def option(self, *names: str) -> Any:
        paths = [(*raw_conf(at), "nova", *n.split(".", 1)) for at in self._levels for n in names]
        if (value := unwrapped(self._take(paths))) is not None:
            *_, section, name = self._found[-1]
            if why := why_unsafe((section, name), value, self._release):
                self.leave_out(why)
                return None
        return unescaped(value)

    def feature(self, path: str) -> Any:
        return self._take([(*level, "features", *path.split(".")) for level in self._levels])

    def leave_out(self, message: str) -> None:
        self._spec.leave_out(message, self._found[-1])

    def _take(self, paths: list[Keys]) -> Any:
        for path in paths:
            if (value := self._spec.take(*path)) is not None:
                self._found.append(path)
                return value
        return None
