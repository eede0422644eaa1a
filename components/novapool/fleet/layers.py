"""Lays a pool's settings over the defaults.

Mappings merge key by key; scalars and lists are replaced whole. What the resulting backend makes
meaningless is then dropped, so an inherited volume group or encryption cannot outlive `lvm`.
"""

from collections.abc import Iterator
from typing import Any, TypeVar

from novapool.fleet.model import Model
from novapool.fleet.settings import Settings

M = TypeVar("M", bound=Model)


def effective_settings(defaults: Settings, override: Settings | None = None) -> Settings:
    """The settings that a pool runs with."""
    merged = defaults if override is None else _overlay(defaults, override)
    return merged.model_copy(update={"images": merged.images.without_idle_keys()})


def stated_paths(layer: Model) -> Iterator[tuple[str, ...]]:
    """The key path of each value that the layer itself states."""
    for name in type(layer).model_fields:
        if name in layer.model_fields_set:
            value = getattr(layer, name)
            if isinstance(value, Model):
                yield from ((name, *rest) for rest in stated_paths(value))
            else:
                yield from ((name, *rest) for rest in _key_paths(value))


def _key_paths(value: Any) -> Iterator[tuple[str, ...]]:
    if isinstance(value, dict):
        yield from ((key, *rest) for key, inner in value.items() for rest in _key_paths(inner))
    else:
        yield ()


def _overlay(base: M, top: M) -> M:
    update: dict[str, Any] = {}
    for name in top.model_fields_set & type(base).model_fields.keys():
        update[name] = _merged(getattr(base, name), getattr(top, name))
    return base.model_copy(update=update)


def _merged(below: Any, above: Any) -> Any:
    if isinstance(below, Model) and isinstance(above, Model):
        return _overlay(below, above)
    if isinstance(below, dict) and isinstance(above, dict):
        return below | {key: _merged(below.get(key), value) for key, value in above.items()}
    return above
