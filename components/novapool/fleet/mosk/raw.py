"""Carries the raw nova.conf values that no typed setting takes over into `nova_conf`."""

import re
from collections.abc import Iterator
from typing import Any

from novapool.fleet.mosk.notes import Kind
from novapool.fleet.mosk.options import raw_conf, unwrapped
from novapool.fleet.mosk.pools import Layers
from novapool.fleet.mosk.spec import Keys, Spec
from novapool.fleet.nova_conf import NAME, Place, read_value
from novapool.fleet.nova_options.owners import owner_of
from novapool.fleet.nova_options.registry import registry
from novapool.fleet.nova_options.review import meaning, review_option
from novapool.fleet.nova_options.secrets import is_secret
from novapool.fleet.releases import Release

# MOSK's global values go to all of Nova's services.
_CONTROL_PLANE = (
    "api_database",
    "conductor",
    "cors",
    "database",
    "filter_scheduler",
    "quota",
    "scheduler",
    "wsgi",
)


def add_raw_conf(spec: Spec, layers: Layers, release: Release) -> None:
    """Call it after all the typed settings have been read."""
    known = registry(release.nova)
    names: dict[Place, Place] = {}
    for conf, layer in _levels(spec, layers):
        for place in _unread(spec, conf):
            path = (*conf, *place)
            value = unwrapped(spec.take(*path))
            if objection := _objection(place, value, release):
                spec.note(Kind.LEFT_OUT, objection, path)
                continue
            # Under one name throughout, so that a pool's value replaces the global one.
            section, name = names.setdefault(meaning(known, place), place)
            layer.setdefault("nova_conf", {}).setdefault(section, {})[name] = (
                list(value) if isinstance(value, list) else value
            )


def _levels(spec: Spec, layers: Layers) -> Iterator[tuple[Keys, dict[str, Any]]]:
    yield (*raw_conf(()), "nova"), layers.defaults
    pools = {next(iter(pool["match"].items())): pool for pool in layers.pools.values()}
    for label in spec.peek("nodes") if pools else ():
        key, _, value = label.partition("::")
        if pool := pools.get((key.strip(), value.strip())):
            yield (*raw_conf(("nodes", label)), "nova"), pool


def _unread(spec: Spec, conf: Keys) -> Iterator[Place]:
    sections = spec.peek(*conf)
    for section, options in sections.items() if isinstance(sections, dict) else ():
        for name, value in options.items() if isinstance(options, dict) else ():
            if value is not None and not spec.was_read(*conf, section, name):
                yield section, name


def _objection(place: Place, value: Any, release: Release) -> str | None:
    known = registry(release.nova)
    if owner := owner_of(known, place):
        return f"belongs to `{owner.setting}`" if owner.setting else "belongs to the pod"
    if place[0] in _CONTROL_PLANE:
        return "is for the control plane"
    try:
        raw = read_value(value)
    except ValueError:
        raw = None
    if not isinstance(raw, str | tuple):
        return "is neither one line of text nor a list of them"
    if is_secret(known, place, raw):
        return "is a secret; write `{secret: NAME}` for it in `nova_conf`"
    if not (re.fullmatch(NAME, place[0]) and re.fullmatch(NAME, place[1])):
        return "is no option's name"
    remarks = (each for each in review_option(place, raw, release) if each.topic != "deprecated")
    return next((each.text for each in remarks), None)
