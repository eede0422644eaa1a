"""The optional features, from an OpenStackDeployment. Each setting knows where MOSK keeps it."""

from typing import Any

from novapool.fleet.features import FEATURES
from novapool.fleet.features.feature import declared
from novapool.fleet.features.option import Option
from novapool.fleet.mosk.notes import Kind
from novapool.fleet.mosk.options import raw_conf, unwrapped
from novapool.fleet.mosk.spec import Keys, Spec

Blocks = dict[str, dict[str, Any]]


def read_features(spec: Spec, level: Keys) -> Blocks:
    """What holds for the hosts of `()` or `("nodes", LABEL)`, as a fleet file writes it."""
    blocks: Blocks = {}
    for key, feature in FEATURES.items():
        for name, option in declared(feature).items():
            source = _Source(spec, level)
            try:
                if (raw := source.find(option)) not in (None, ""):
                    value = feature.model_validate({name: raw})
                    data = value.model_dump(mode="json", exclude_unset=True)
                    blocks.setdefault(key, {}).update(data)
            except (ValueError, TypeError, AttributeError, RecursionError):
                source.leave_out(f"it has a form that `{key}.{name}` cannot hold", first=True)
    return blocks


def beyond(defaults: Blocks, blocks: Blocks) -> Blocks:
    """What a pool must state itself."""
    own: Blocks = {}
    for key in FEATURES:
        inherited, wanted = defaults.get(key, {}), blocks.get(key, {})
        for name in inherited | wanted:
            if inherited.get(name) != wanted.get(name):
                own.setdefault(key, {})[name] = wanted.get(name)
    return own


class _Source:
    """Looks one setting up. A label's values beat the global ones, of whichever kind."""

    def __init__(self, spec: Spec, level: Keys) -> None:
        self._spec, self._level = spec, level
        self._levels = [level]
        self._found: list[Keys] = []

    def find(self, option: Option) -> Any:
        def read() -> Any:
            return option.read(self) if option.read else option.name and self.option(option.name)

        own, features = read(), (*self._level, "features")
        if not self._level or any(path[: len(features)] == features for path in self._found):
            return own
        self._levels.append(())
        return read()

    def option(self, *names: str) -> Any:
        paths = [(*raw_conf(at), "nova", *n.split(".", 1)) for at in self._levels for n in names]
        return unwrapped(self._take(paths))

    def feature(self, path: str) -> Any:
        return self._take([(*level, "features", *path.split(".")) for level in self._levels])

    def leave_out(self, message: str, first: bool = False) -> None:
        self._spec.note(Kind.LEFT_OUT, message, self._found[0 if first else -1])

    def _take(self, paths: list[Keys]) -> Any:
        for path in paths:
            if (value := self._spec.take(*path)) is not None:
                self._found.append(path)
                return value
        return None
