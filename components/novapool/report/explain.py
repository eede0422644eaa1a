"""Why one host is where it is, and where each of its settings came from."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from novapool.fleet import Location
from novapool.fleet.features import FEATURES
from novapool.fleet.model import Model
from novapool.fleet.schema import DEFAULT_POOL
from novapool.fleet.secret_names import masked
from novapool.fleet.settings import Settings, stated_paths
from novapool.plan.model import HostPlan, Plan
from novapool.rules.model import Finding

Origin = Literal["pool", "defaults", "built-in"]


class Basis(NamedTuple):
    """Why a host is in its pool, group or zone."""

    text: str
    location: Location | None = None


class Setting(NamedTuple):
    keys: tuple[str, ...]
    value: Any
    """Plain data, as JSON holds it."""
    origin: Origin
    location: Location | None

    @property
    def key(self) -> str:
        return ".".join(self.keys)


class Dropped(NamedTuple):
    """A value that the fleet file states and this host does not get."""

    setting: Setting
    cause: str


class Explanation(NamedTuple):
    host: HostPlan
    location: Location
    pool: Basis
    group: Basis
    zone: Basis
    settings: tuple[Setting, ...]
    dropped: tuple[Dropped, ...]
    findings: tuple[Finding, ...]


def explain(plan: Plan, host: HostPlan, findings: Iterable[Finding]) -> Explanation:
    settings, dropped = _settings(plan, host.pool)
    bases = _why_pool(plan, host), _why_group(plan, host), _why_zone(plan, host)
    own = tuple(finding for finding in findings if host.name in finding.hosts)
    at = plan.fleet.locate("hosts", host.name)
    return Explanation(host, at, *bases, tuple(settings), tuple(dropped), own)


def _why_pool(plan: Plan, host: HostPlan) -> Basis:
    if host.pool == DEFAULT_POOL:
        return Basis("its labels match no other pool")
    text = f"it has the labels {_labels(plan.fleet.spec.pools[host.pool].match)}"
    at = plan.fleet.locate("pools", host.pool, "match")
    return Basis(text + _rivals(plan.pool_overlaps, host.name), at)


def _why_group(plan: Plan, host: HostPlan) -> Basis:
    hardware = host.cpu.group_name if host.cpu else None
    if host.group and (pin := plan.fleet.spec.groups.get(host.group)):
        by_labels = bool(pin.match) and pin.match.items() <= host.facts.labels.items()
        for key, holds, what in (
            ("hosts", host.name in pin.hosts, "its name"),
            ("match", by_labels, f"its labels {_labels(pin.match)}"),
            ("cpus", hardware in pin.cpus, f"its CPU {hardware}"),
        ):
            if holds:
                text = f"pinned by {what}{_rivals(plan.group_overlaps, host.name)}"
                return Basis(text, plan.fleet.locate("groups", host.group, key))
    if host.cpu is None:
        return Basis("it has no CPU facts and no group pins it")
    if host.cpu.grouped_by_features:
        return Basis("named after its CPU's features, as its facts hold no full signature")
    return Basis("named after its CPU's vendor, family, model and stepping")


def _why_zone(plan: Plan, host: HostPlan) -> Basis:
    zones = plan.fleet.spec.zones
    giving = [plan.aggregates[name] for name in host.aggregates if plan.aggregates[name].zone]
    if giving and all(aggregate.named for aggregate in giving):
        name = giving[0].name
        return Basis(f"the zone of its aggregate {name}", plan.fleet.locate("aggregates", name))
    if zones.by == "none":
        return Basis("no aggregate gives it a zone" if plan.zones else "the fleet has no zones")
    if zones.by == "label":
        text = f"{'the value of its' if host.zone else 'it lacks the'} label {zones.label}"
    elif host.zone:
        text = f"named after its {'CPU group' if zones.by == 'cpu' else 'pool'}"
    elif host.runs_compute:
        text = "it has no CPU group yet"
    else:
        text = "it has no CPU group yet, so it runs only libvirt"
    return Basis(text, plan.fleet.locate("zones"))


def _labels(labels: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in labels.items())


def _rivals(overlaps: Mapping[tuple[str, ...], tuple[str, ...]], host: str) -> str:
    others = next((names[1:] for names, hosts in overlaps.items() if host in hosts), ())
    return f", but also matches {' and '.join(others)}" if others else ""


def _settings(plan: Plan, pool: str) -> tuple[list[Setting], list[Dropped]]:
    spec, effective = plan.fleet.spec, plan.pools[pool].settings
    layers: list[tuple[Origin, tuple[str, ...], Model]] = []
    if pool in spec.pools:
        layers.append(("pool", ("pools", pool), spec.pools[pool]))
    layers.append(("defaults", ("defaults",), spec.defaults))
    stated: dict[tuple[str, ...], list[Setting]] = {}
    for origin, prefix, layer in layers:
        values = dict(_leaves(layer.model_dump(mode="json", include=set(Settings.model_fields))))
        for path in values.keys() & set(stated_paths(layer)):
            at = plan.fleet.locate(*prefix, *path)
            stated.setdefault(path, []).append(Setting(path, values[path], origin, at))

    unused = f"means nothing to the backend {effective.images.kind}"
    idle = {("images", key) for key in effective.images.idle_keys}
    settings: list[Setting] = []
    dropped: list[Dropped] = []
    for path, value in _leaves(effective.model_dump(mode="json")):
        given = stated.get(path, [])
        if path[:2] in idle:
            dropped += (Dropped(setting, unused) for setting in given)
            continue
        if path[0] in FEATURES and not given:
            continue  # Nova's own default applies.
        settings.append(given[0] if given else Setting(path, value, "built-in", None))
        cause = f"replaced by pool {pool}"
        dropped += (Dropped(setting, cause) for setting in given[1:] if setting.value != value)
    return list(map(_masked, settings)), [Dropped(_masked(s), cause) for s, cause in dropped]


def _masked(setting: Setting) -> Setting:
    return setting._replace(value=masked(setting.value, setting.keys))


def _leaves(data: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _leaves(value, (*path, key))
    else:
        yield path, data
