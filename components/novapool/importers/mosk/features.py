"""The optional features, from an OpenStackDeployment. Each setting knows where MOSK keeps it."""

from typing import Any

from novapool.fleet.features import FEATURES
from novapool.fleet.features.feature import SettingOption
from novapool.fleet.releases import Release
from novapool.importers.mosk.notes import Kind
from novapool.importers.mosk.options import raw_conf, unwrapped
from novapool.importers.mosk.spec import Keys, Spec
from novapool.readback.carry import Blocks, hazard, unescaped

# What MOSK sets without being told.
_IMPLIED = {
    "DEFAULT.initial_cpu_allocation_ratio": "8.0",
    "DEFAULT.initial_ram_allocation_ratio": "1.0",
    "DEFAULT.initial_disk_allocation_ratio": "1.6",
    "DEFAULT.resume_guests_state_on_host_boot": "true",
    "libvirt.live_migration_permit_auto_converge": "true",
}


def beyond(defaults: Blocks, blocks: Blocks) -> Blocks:
    """What a pool must state itself."""
    own: Blocks = {}
    for key in FEATURES:
        inherited, wanted = defaults.get(key, {}), blocks.get(key, {})
        for name in inherited | wanted:
            if inherited.get(name) != wanted.get(name):
                own.setdefault(key, {})[name] = wanted.get(name)
    return own


class Level:
    """`()` or `("nodes", LABEL)`. A label's values beat the global ones, of whichever kind."""

    def __init__(self, spec: Spec, level: Keys, release: Release) -> None:
        self._spec, self._level, self._release = spec, level, release
        self._levels: list[Keys] = []
        self._found: list[Keys] = []

    def find(self, option: SettingOption) -> Any:
        self._levels, self._found = [self._level], []
        value, features = option.value_in(self), (*self._level, "features")
        if self._level and not any(path[: len(features)] == features for path in self._found):
            self._levels.append(())
            value = option.value_in(self)
        return value or _IMPLIED.get(option.name or "", value)

    def refuse(self, message: str) -> None:
        self._spec.note(Kind.LEFT_OUT, message, self._found[0])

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
        self._spec.note(Kind.LEFT_OUT, message, self._found[-1])

    def _take(self, paths: list[Keys]) -> Any:
        for path in paths:
            if (value := self._spec.take(*path)) is not None:
                self._found.append(path)
                return value
        return None
