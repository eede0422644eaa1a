"""Checks `nova_conf` against Nova's options and the typed settings. Nothing here quotes a value."""

import difflib
import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from novapool.base.data import as_list, is_true
from novapool.fleet.nova_options import KnownOption, Registry, fault_in, normal, registry
from novapool.fleet.nova_options.written import owner_of, presets
from novapool.fleet.raw_conf import Place, RawValue, raw_options, spelt
from novapool.fleet.releases import RELEASES, Release, find_release
from novapool.fleet.schema import FleetFile
from novapool.fleet.settings import Settings, effective_settings
from novapool.fleet.validation import suggestion

Topic = Literal["owned", "twice", "unknown", "value", "deprecated", "dollar", "preset"]

_REFERENCE = re.compile(r"\$\{?(?:(\w+)\.)?(\w+)")

# Not every library marks its secrets as such.
_SECRET_NAME = re.compile(
    r"(^|_)(password|passwd|passcode|passphrase|pass|secret|token)$"
    r"|(^|_)((secret|api|access|hmac|fixed)_keys?|(secret|token)_id|transport_url)$"
)
_SECRET_IN_VALUE = re.compile(
    # Digits up to the path are a port.
    r"://[^\s/@:\[]*:(?!\d+([/,?#]|$))\S*@"
    r"|(password|passwd|secret|token|api_?key)(=|[\"']\s*:)\s*[^\s&,]"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----",
    re.IGNORECASE,
)


class Remark(NamedTuple):
    topic: Topic
    place: Place
    text: str
    """Continues a sentence that starts with the option."""
    remedy: str = ""


def review(settings: Settings, release: Release) -> Iterator[Remark]:
    options, seen = registry(release.nova), dict[Place, Place]()
    replaceable = presets(settings)
    for place, value in raw_options(settings.nova_conf):
        if owner := owner_of(options, place, settings):
            by = f"`{owner.setting}`" if owner.setting else "the pod"
            yield Remark("owned", place, f"belongs to {by}", owner.remedy)
            continue
        yield from review_option(place, value, release)
        meant = options.current(normal(place))
        if (first := seen.setdefault(meant, place)) != place:
            yield Remark("twice", place, f"and {spelt(first)} are one option", "Keep one of them.")
        if meant in replaceable:
            yield Remark("preset", place, "replaces novapool's own choice")


def review_option(place: Place, value: RawValue, release: Release) -> Iterator[Remark]:
    options = registry(release.nova)
    if not (found := options.find(place)):
        yield Remark("unknown", place, f"is no option of {release.name}{_hint(place, release)}")
        return
    if fault := next(filter(None, (fault_in(option, value) for option in found)), None):
        yield Remark("value", place, fault)
    elif found[0].kind["type"] in ("integer", "number") and not str(value).strip():
        text = "is empty, which Nova takes for no number at all and not for its default"
        yield Remark("value", place, text, "Give a number, or write `null` to leave it unset.")
    yield from _deprecation(place, found[0], release)
    texts = () if isinstance(value, dict) else as_list(value)
    for name in references(options, place, texts):
        text = f"holds `${name}`, which stays text: Nova does not substitute it here"
        yield Remark("dollar", place, text)


def references(options: Registry, place: Place, texts: Iterable[str]) -> Iterator[str]:
    """The options that oslo.config would substitute into a value."""
    for section, name in (match for text in texts for match in _REFERENCE.findall(text)):
        if any(options.find((candidate, name)) for candidate in (section or place[0], "DEFAULT")):
            yield name


def _deprecation(place: Place, option: KnownOption, release: Release) -> Iterator[Remark]:
    if option.place != place:
        now = spelt(option.place)
        yield Remark("deprecated", place, f"is the old name of {now}", f"Write {now}.")
    elif "deprecated" in option.kind:
        yield Remark("deprecated", place, f"is deprecated for removal in {release.name}")


def _hint(place: Place, release: Release) -> str:
    options, (section, name) = registry(release.nova), normal(place)
    if options.find((section, name)):
        return f"; write it as {spelt((section, name))}"
    having = [other for other in RELEASES if registry(other.nova).find((section, name))]
    if later := [other for other in having if other.nova > release.nova]:
        return f"; it came with {later[0].name}"
    if having:
        last = registry(having[-1].nova).find((section, name))[0].place
        successor = f" and is now {spelt(last)}" if options.find(last) else ""
        return f"; it was removed after {having[-1].name}{successor}"
    if not options.names_in(section):
        return ", which has no such section" + suggestion(section, list(options.sections))
    if homes := [home for home, names in options.sections.items() if name in names][:4]:
        return f"; it exists in {', '.join(f'[{home}]' for home in homes)}"
    return suggestion(name, options.names_in(section))


def secrets_in(spec: FleetFile) -> Iterator[tuple[tuple[str, ...], str]]:
    """The key path of each, and what to do about it."""
    options = registry(find_release(spec.openstack_release).nova)
    layers: dict[tuple[str, ...], Settings] = {("defaults",): spec.defaults}
    layers |= {("pools", name): pool for name, pool in spec.pools.items()}
    for prefix, layer in layers.items():
        for place, value in raw_options(layer.nova_conf):
            if is_secret(options, place, value):
                owner = owner_of(options, place)
                remedy = owner.remedy if owner else "Write `{secret: NAME}` in its place."
                yield (*prefix, "nova_conf", *place), f"a fleet file holds no secrets. {remedy}"


def is_secret(options: Registry, place: Place, value: RawValue) -> bool:
    if isinstance(value, dict) or not value:
        return False
    if any(map(_SECRET_IN_VALUE.search, as_list(value))):
        return True
    section, name = normal(place)
    if found := options.find((section, name)):
        return any(
            "secret" in option.kind
            or (option.kind["type"] in ("text", "list") and _SECRET_NAME.search(option.place[1]))
            for option in found
        )
    # A slip in the section or the name must not put the value on show.
    marked = {n for names in options.sections.values() for n in names if "secret" in names[n]}
    return bool(_SECRET_NAME.search(name) or difflib.get_close_matches(name, marked, cutoff=0.85))


def overlaps_in(spec: FleetFile) -> Iterator[tuple[tuple[str, ...], str]]:
    """The key path of each, and what to do about it."""
    found: dict[tuple[str, ...], str] = {}
    for name, pool in {"default": None, **spec.pools}.items():
        settings = effective_settings(spec.defaults, pool)
        own = dict(raw_options(pool.nova_conf)) if pool else {}
        for place, value in raw_options(settings.nova_conf):
            if key := _contradicted(spec, settings, place, value):
                layer = ("pools", name) if place in own else ("defaults",)
                found[*layer, "nova_conf", *place] = f"contradicts `{key}`; remove one of them"
    yield from found.items()


def _contradicted(spec: FleetFile, settings: Settings, place: Place, value: RawValue) -> str | None:
    section, name = place
    bus = spec.control_plane.bus_of(settings.cell)
    # A rule reports rabbit_quorum_queue, which always belongs to the bus's settings.
    if bus and section == "oslo_messaging_rabbit" and name != "rabbit_quorum_queue":
        given = is_true(value)
        if bus.stated_options.get(name, given) != given:
            return spec.control_plane.key_of_bus(settings.cell)
    ovsdb = settings.network_agent.ovsdb
    if place == ("os_vif_ovs", "ovsdb_connection") and ovsdb not in (None, value):
        return "network_agent.ovsdb"
    if place == ("DEFAULT", "my_block_storage_ip") and settings.volumes.interface:
        return "volumes.interface"
    return None
