"""Carries a running nova-compute's options into features and `nova_conf`, and lists the rest."""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from novapool.fleet.features.feature import SettingOption
from novapool.fleet.nova_conf import Place, spelt
from novapool.fleet.nova_options.registry import normal, registry
from novapool.fleet.releases import Release
from novapool.importers.adoption.options import Stated
from novapool.readback.carried import BOUND_TO_POD, names_foreign_file
from novapool.readback.carry import hazard, objection, read_features, unescaped

_PLAIN_NAME = re.compile(r"[a-z][a-z0-9_]*")


def carry(
    stated: Stated, taken: Collection[Place], release: Release
) -> tuple[dict[str, Any], list[str]]:
    """The settings for all but the options already `taken`, and notes on those left out."""
    source = _Options(stated, release)
    settings: dict[str, Any] = read_features(source)
    if "proxy_url" in settings.get("vnc", ()):
        # Nova's default. Unless it is stated, our pods give the consoles no address.
        settings["vnc"].setdefault("enabled", True)
    for place in sorted(stated.keys() - source.read - source.left.keys() - set(taken)):
        if why := objection(place, stated[place], release) or _bound_to_pod(place, stated[place]):
            source.left[place] = why
        else:
            section = settings.setdefault("nova_conf", {}).setdefault(place[0], {})
            section[place[1]] = unescaped(stated[place])

    names = defaultdict(list)
    for (section, name), why in sorted(source.left.items()):
        # A stray line of a key or a password can read as a name.
        sure = registry(release.nova).find((section, name)) or (
            _PLAIN_NAME.fullmatch(name) and str(stated[section, name]).strip("=")
        )
        names[why].append(spelt((section, name if sure else "(a stray line)")))
    return settings, [f"not carried over: {', '.join(n)}: {why}" for why, n in names.items()]


def _bound_to_pod(place: Place, value: object) -> str | None:
    is_bound = place == ("DEFAULT", "log_file") or names_foreign_file(value)
    return BOUND_TO_POD if is_bound else None


class _Options:
    """Answers the features' questions, and knows which options they took."""

    def __init__(self, stated: Stated, release: Release) -> None:
        self._stated, self._release = stated, release
        self._found: list[Place] = []
        self.read: set[Place] = set()
        self.left = {
            place: "comes from a variable whose value was not read"
            for place, value in stated.items()
            if value is None
        }

    def find(self, option: SettingOption) -> Any:
        self._found = []
        return option.value_in(self)

    def refuse(self, message: str) -> None:
        self.left |= dict.fromkeys(self._found, message)

    def option(self, *names: str) -> Any:
        section, _, name = names[0].rpartition(".")  # The others are its old names.
        place = normal((section, name))
        if self._stated.get(place) is None:
            return None
        why = hazard(place, self._stated[place], self._release)
        if not registry(self._release.nova).find(place):
            why = f"is no option of {self._release.name}"
        if why:
            self.left[place] = why
            return None
        self._found.append(place)
        self.read.add(place)
        return unescaped(self._stated[place])

    def feature(self, path: str) -> None:
        """Only an OpenStackDeployment has `features`."""

    def leave_out(self, message: str) -> None:
        self.left[self._found[-1]] = message
