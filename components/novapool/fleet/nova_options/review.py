"""All that is to be said about a pool's `nova_conf`. Nothing here quotes a value."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from novapool.fleet.nova_conf import Place, RawValue, raw_options, spelt
from novapool.fleet.nova_options.owners import owner_of, presets
from novapool.fleet.nova_options.registry import Option, Registry, normal, registry
from novapool.fleet.nova_options.values import fault_in
from novapool.fleet.releases import RELEASES, Release
from novapool.fleet.settings import Settings
from novapool.fleet.validation import suggestion

Topic = Literal["owned", "twice", "unknown", "value", "deprecated", "dollar", "preset"]

_REFERENCE = re.compile(r"\$\{?(?:(\w+)\.)?(\w+)")


@dataclass(frozen=True)
class Remark:
    topic: Topic
    place: Place
    text: str
    """Continues a sentence that starts with the option."""
    remedy: str = ""


def review(settings: Settings, release: Release) -> Iterator[Remark]:
    options, seen = registry(release.nova), dict[Place, Place]()
    for place, value in raw_options(settings.nova_conf):
        if owner := owner_of(options, place, settings):
            by = f"`{owner.setting}`" if owner.setting else "the pod"
            yield Remark("owned", place, f"belongs to {by}", owner.remedy)
            continue
        yield from review_option(place, value, release)
        meant = meaning(options, place)
        if (first := seen.setdefault(meant, place)) != place:
            yield Remark("twice", place, f"and {spelt(first)} are one option", "Keep one of them.")
        if meant in presets(settings):
            yield Remark("preset", place, "replaces novapool's own choice")


def meaning(options: Registry, place: Place) -> Place:
    """The current name of the option that is meant."""
    return next((each.place for each in options.find(normal(place))), normal(place))


def review_option(place: Place, value: RawValue, release: Release) -> Iterator[Remark]:
    options = registry(release.nova)
    if not (found := options.find(place)):
        yield Remark("unknown", place, f"is no option of {release.name}{_hint(place, release)}")
        return
    if fault := next(filter(None, (fault_in(each, value) for each in found)), None):
        yield Remark("value", place, fault)
    yield from _deprecation(place, found[0], release)
    texts = () if isinstance(value, dict) else (value,) if isinstance(value, str) else value
    for name in references(options, place, texts):
        text = f"holds `${name}`, which stays text: Nova does not substitute it here"
        yield Remark("dollar", place, text)


def references(options: Registry, place: Place, texts: Iterable[str]) -> Iterator[str]:
    """The options that oslo.config would substitute into a value."""
    for section, name in (each for text in texts for each in _REFERENCE.findall(text)):
        if any(options.find((each, name)) for each in (section or place[0], "DEFAULT")):
            yield name


def _deprecation(place: Place, option: Option, release: Release) -> Iterator[Remark]:
    if option.place != place:
        now = spelt(option.place)
        yield Remark("deprecated", place, f"is the old name of {now}", f"Write {now}.")
    elif "deprecated" in option.kind:
        yield Remark("deprecated", place, f"is deprecated for removal in {release.name}")


def _hint(place: Place, release: Release) -> str:
    options, (section, name) = registry(release.nova), normal(place)
    if options.find((section, name)):
        return f"; write it as {spelt((section, name))}"
    having = [each for each in RELEASES if registry(each.nova).find((section, name))]
    if later := [each for each in having if each.nova > release.nova]:
        return f"; it came with {later[0].name}"
    if having:
        last = registry(having[-1].nova).find((section, name))[0].place
        successor = f" and is now {spelt(last)}" if options.find(last) else ""
        return f"; it was removed after {having[-1].name}{successor}"
    if not options.names_in(section):
        return ", which has no such section" + suggestion(section, list(options.sections))
    if homes := [each for each, names in options.sections.items() if name in names][:4]:
        return f"; it exists in {', '.join(f'[{each}]' for each in homes)}"
    return suggestion(name, options.names_in(section))
