"""Finds an option of one release by any name under which Nova would read it."""

import functools
import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from novapool.fleet.nova_conf import Place

# Sections that stand for many: one for each type of mediated device or physical network, and what
# keystoneauth adds to every section that has an `auth_type`.
_FAMILIES = ("mdev_", "vgpu_", "neutron_physnet_")
_LOGIN = "<login>"


@dataclass(frozen=True)
class Option:
    place: Place
    """Its current name."""
    kind: Mapping[str, Any]
    """As lab/hosted/option_dump.py describes it."""

    @property
    def repeats(self) -> bool:
        """Takes one line for each of its values."""
        return "repeats" in self.kind


class Registry:
    def __init__(self, kinds: Mapping[Place, Mapping[str, Any]]) -> None:
        self.sections: dict[str, dict[str, Mapping[str, Any]]] = {}
        for (section, name), kind in kinds.items():
            self.sections.setdefault(section, {})[name] = kind
        login = self.sections.pop(_LOGIN)
        self._renamed: dict[Place, list[Place]] = defaultdict(list)
        for section, options in self.sections.items():
            if "auth_type" in options and "auth_section" in options:
                options.update(login | options)
            for name, kind in options.items():
                for group, old in kind.get("formerly", ()):
                    place = normal((section if group == _LOGIN else group, old))
                    self._renamed[place].append((section, name))

    def names_in(self, section: str) -> list[str]:
        return list(self.sections.get(_general(section), ()))

    def find(self, place: Place) -> list[Option]:
        """The option with this name, if any, and then those that once had it."""
        section, name = place
        listed = _general(section)
        places = [(listed, name)] if name in self.sections.get(listed, ()) else []
        places += self._renamed.get((listed, name), ())
        return [
            Option((s.replace("*", section[len(listed) - 1 :]), n), self.sections[s][n])
            for s, n in places
        ]


def _general(section: str) -> str:
    """`mdev_*` for `mdev_nvidia-35`."""
    return next((f"{start}*" for start in _FAMILIES if section.startswith(start)), section)


def normal(place: Place) -> Place:
    """What was meant, whatever the letter case, and with hyphens for underscores."""
    section, name = (part.lower() for part in place)
    return "DEFAULT" if section == "default" else section, name.replace("-", "_")


@functools.cache
def registry(nova: int) -> Registry:
    """For Nova's major version."""
    return Registry({(s, n): kind for s, n, first, last, kind in _rows() if first <= nova <= last})


@functools.cache
def _rows() -> Any:
    return json.loads(Path(__file__).with_name("options.json").read_bytes())["options"]
