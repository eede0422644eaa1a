"""Nova's own options, release by release, and the values that oslo.config takes for them.

The list is read when it is first asked for. No answer quotes a value.
"""

import functools
import ipaddress
import json
import math
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from novapool.base.data import nested
from novapool.fleet.raw_conf import Place, RawValue
from novapool.fleet.validation import suggestion

# Sections that stand for many: one for each type of mediated device or physical network, and what
# keystoneauth adds to every section that has an `auth_type`.
_FAMILIES = ("mdev_", "vgpu_", "neutron_physnet_")
_LOGIN = "<login>"

_Kind = Mapping[str, Any]

_BOOLEANS = ("true", "false", "1", "0", "on", "off", "yes", "no")
_LABEL = r"(?!-)[a-z0-9_-]{1,63}(?<!-)"
_HOST = re.compile(rf"({_LABEL}\.)*(?![0-9]+\.?$){_LABEL}\.?", re.IGNORECASE)
_URL = re.compile(r"([a-z][a-z0-9+.-]*)://[^\s/?#]+\S*", re.IGNORECASE)


class KnownOption(NamedTuple):
    place: Place
    """Its current name."""
    kind: _Kind
    """As lab/hosted/option_dump.py describes it."""

    @property
    def repeats(self) -> bool:
        """Takes one line for each of its values."""
        return "repeats" in self.kind


class Registry:
    def __init__(self, kinds: Mapping[Place, _Kind]) -> None:
        self.sections: dict[str, dict[str, _Kind]] = nested(kinds)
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

    def find(self, place: Place) -> list[KnownOption]:
        """The option with this name, if any, and then those that once had it."""
        section, name = place
        listed = _general(section)
        places = [(listed, name)] if name in self.sections.get(listed, ()) else []
        places += self._renamed.get((listed, name), ())
        return [
            KnownOption((s.replace("*", section[len(listed) - 1 :]), n), self.sections[s][n])
            for s, n in places
        ]

    def current(self, place: Place) -> Place:
        """The name that the option has in this release."""
        return next((option.place for option in self.find(place)), place)

    def repeats(self, place: Place) -> bool:
        return any(option.repeats for option in self.find(place))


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


def fault_in(option: KnownOption, value: RawValue) -> str | None:
    """What the value must be, if it is not."""
    kind = option.kind
    if isinstance(value, dict):
        # Nova logs a value that it cannot convert.
        free = kind["type"] in ("text", "url", "list") and not kind.keys() & {"choices", "item"}
        return None if free else "cannot come from a secret: only free text can"
    if isinstance(value, str):
        return _fault(kind, value)
    if option.repeats:
        return next(filter(None, (_fault(kind, item) for item in value)), None)
    if kind["type"] not in ("list", "pairs"):
        return "takes one value, not a list"
    if any("," in item for item in value):
        return "cannot have an item that holds a comma"
    return _fault(kind, ",".join(value))


def _fault(kind: _Kind, text: str) -> str | None:
    match kind["type"]:
        case "boolean":
            return None if text.lower() in _BOOLEANS else "must be true or false"
        case "integer" | "number":
            return _number(kind, text)
        case "list":
            items = text.strip().rstrip(",")
            inner = kind.get("item", {"type": "text"})
            faults = (_fault(inner, item.strip()) for item in items.split(",") if items)
            return next((f"is a list whose items {fault}" for fault in faults if fault), None)
        case "pairs":
            return _pairs(text)
        case "address":
            return None if _is_address(text) else "must be an IP address"
        case "host":
            fits = _is_address(text) or (len(text) < 254 and _HOST.fullmatch(text))
            return None if fits else "must be a host name or an IP address"
        case "url":
            url, schemes = _URL.fullmatch(text), kind.get("schemes")
            if not url or (schemes and url[1].lower() not in schemes):
                return "must be a URL" + (f" of {' or '.join(schemes)}" if schemes else "")
    return _text(kind, text)


def _number(kind: _Kind, text: str) -> str | None:
    whole = kind["type"] == "integer"
    if not text.strip():
        return None  # oslo.config reads that as no value.
    try:
        number = int(text) if whole else float(text)
    except ValueError:
        return "must be a whole number" if whole else "must be a number"
    if not (whole or math.isfinite(number)):
        return "must be a number"
    if "choices" in kind:
        return None if str(number) in kind["choices"] else _one_of(kind)
    if number < kind.get("least", number):
        return f"must be at least {kind['least']}"
    if number > kind.get("most", number):
        return f"must be at most {kind['most']}"
    return None


def _text(kind: _Kind, text: str) -> str | None:
    if len(text) > kind.get("longest", len(text)):
        return f"must have at most {kind['longest']} characters"
    if "pattern" in kind and not re.search(kind["pattern"], text):
        return f"must match {kind['pattern']}"
    fold = str.lower if "any_case" in kind else str
    if "choices" in kind and fold(text) not in map(fold, kind["choices"]):
        return _one_of(kind) + suggestion(text[:100], kind["choices"])
    return None


def _one_of(kind: _Kind) -> str:
    return f"must be one of {', '.join(choice or repr(choice) for choice in kind['choices'])}"


def _pairs(text: str) -> str | None:
    pairs = [pair.partition(":") for pair in text.split(",") if text.strip()]
    keys = {key.strip() for key, colon, _ in pairs if colon and key.strip()}
    return None if len(keys) == len(pairs) else "must be `KEY:VALUE,KEY:VALUE`, each key once"


def _is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True
