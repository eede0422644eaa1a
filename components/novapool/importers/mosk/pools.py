"""The defaults and pools that stand for an OpenStackDeployment's global and per-label settings."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from novapool.fleet.releases import Release
from novapool.fleet.schema import DEFAULT_POOL
from novapool.importers.mosk.features import Level, beyond
from novapool.importers.mosk.names import pool_names
from novapool.importers.mosk.notes import Kind
from novapool.importers.mosk.options import Options, read_options
from novapool.importers.mosk.settings import BACKEND, ENCRYPTED, Values, checked, settings_of
from novapool.importers.mosk.spec import Keys, Spec
from novapool.readback.carry import read_features


@dataclass(frozen=True)
class Layers:
    defaults: dict[str, Any]
    pools: dict[str, dict[str, Any]]


def read_layers(spec: Spec, release: Release) -> Layers:
    top = read_options(spec, ())
    defaults = settings_of(spec, top, DEFAULT_POOL)
    stated = list(top.values())
    used = {each.path for each in defaults.values()}
    features = read_features(Level(spec, (), release))
    labels = _compute_labels(spec)
    names = pool_names(labels)
    pools = {}
    for label in labels:
        level, name = ("nodes", label), names[label]
        own = read_options(spec, level)
        values = settings_of(spec, top | own, name)
        _note_inheritance(spec, level, top, own, values)
        stated += own.values()
        used |= {each.path for each in values.values()}
        changed = {key: each for key, each in values.items() if defaults.get(key) != each}
        key, _, value = label.partition("::")
        pools[name] = {"match": {key.strip(): value.strip()}, **checked(spec, changed)}
        pools[name] |= beyond(features, read_features(Level(spec, level, release)))
    for each in stated:
        if each.path not in used and each.value != "custom" and spec.was_read(*each.path):
            spec.note(Kind.LEFT_OUT, "no pool's CPU mode or backend uses it", each.path)
    return Layers(checked(spec, defaults) | features, pools)


def levels(spec: Spec, layers: Layers) -> Iterator[tuple[Keys, dict[str, Any]]]:
    """`()` with the defaults, then each `("nodes", LABEL)` with its pool."""
    yield (), layers.defaults
    pools = {next(iter(pool["match"].items())): pool for pool in layers.pools.values()}
    for label in spec.peek("nodes") if pools else ():
        key, _, value = label.partition("::")
        if pool := pools.get((key.strip(), value.strip())):
            yield ("nodes", label), pool


def _compute_labels(spec: Spec) -> list[str]:
    """The entries of `spec.nodes` for which MOSK runs a nova-compute DaemonSet of their own."""
    nodes = spec.peek("nodes") or {}
    if not isinstance(nodes, dict):
        spec.refuse(("nodes",), "must be a mapping")
        return []
    labels = []
    for label in nodes:
        level = ("nodes", label)
        key, separator, _ = label.partition("::")
        if not (key.strip() and separator):
            spec.refuse(level, "must name one label as `key::value`")
            continue
        sriov = spec.peek(*level, "features", "neutron", "sriov", "enabled")
        if (
            spec.peek(*level, "features", "nova")
            or spec.peek(*level, "services", "compute", "nova", "nova_compute")
            or (isinstance(sriov, str) and sriov.lower() in ("true", "yes", "on"))
        ):
            labels.append(label)
        else:
            spec.note(Kind.LEFT_OUT, "sets nothing for nova-compute, so it is no pool", level)
    return labels


def _note_inheritance(spec: Spec, level: Keys, top: Options, own: Options, values: Values) -> None:
    """Where MOSK's result is not what the entry seems to say."""
    if "images_type" not in own:
        return
    at, backend = own["images_type"].path, values[BACKEND].value
    encrypted = "enabled" in top and top["enabled"].value and "enabled" not in own
    if encrypted and ENCRYPTED in values:
        wish = (*level, "features", "nova", "images", "encryption", "enabled")
        if spec.peek(*wish) is not None:
            message = "cannot turn the global encryption off in MOSK, so the pool keeps it"
            spec.note(Kind.LEFT_OUT, message, wish)
    elif encrypted:
        message = "MOSK leaves the global encryption on for this backend, which cannot encrypt"
        spec.note(Kind.DIFFERENCE, f"{message}; here it is off", at)
    if "images_type" in top and top["images_type"].value == "raw" and backend != "raw":
        message = "MOSK keeps force_raw_images and use_cow_images from the global `raw` backend"
        spec.note(Kind.DIFFERENCE, f"{message}; here the pool has Nova's defaults", at)
    group, inherited = own.get("images_volume_group"), top.get("images_volume_group")
    if group and inherited and group.value != inherited.value and not spec.peek(*group.path):
        message = "the global volume group, as MOSK gives this entry nova-vol instead"
        spec.note(Kind.LEFT_OUT, message, at)
