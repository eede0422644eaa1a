"""Carries the raw nova.conf values that no typed setting takes over into `nova_conf`."""

from collections.abc import Iterator

from novapool.fleet.nova_conf import Place
from novapool.fleet.nova_options.registry import registry
from novapool.fleet.nova_options.review import meaning
from novapool.fleet.releases import Release
from novapool.importers.mosk.notes import Kind
from novapool.importers.mosk.options import raw_conf, unwrapped
from novapool.importers.mosk.pools import Layers, levels
from novapool.importers.mosk.spec import Keys, Spec
from novapool.readback.carry import objection, unescaped


def add_raw_conf(spec: Spec, layers: Layers, release: Release) -> None:
    """Call it after all the typed settings have been read."""
    known = registry(release.nova)
    names: dict[Place, Place] = {}
    for level, layer in levels(spec, layers):
        conf = (*raw_conf(level), "nova")
        for place in _unread(spec, conf):
            path = (*conf, *place)
            value = unwrapped(spec.take(*path))
            if why := objection(place, value, release):
                spec.note(Kind.LEFT_OUT, why, path)
                continue
            # Under one name throughout, so that a pool's value replaces the global one.
            section, name = names.setdefault(meaning(known, place), place)
            layer.setdefault("nova_conf", {}).setdefault(section, {})[name] = unescaped(value)


def _unread(spec: Spec, conf: Keys) -> Iterator[Place]:
    sections = spec.peek(*conf)
    for section, options in sections.items() if isinstance(sections, dict) else ():
        for name, value in options.items() if isinstance(options, dict) else ():
            if value is not None and not spec.was_read(*conf, section, name):
                yield section, name
