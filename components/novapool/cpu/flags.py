"""Sets of CPU flags as integers.

A flag gets its bit when this process first meets its name, so flags that no catalogue knows
compare like any other. Masks mean nothing to another process: store names instead.
A negative mask is an open set: `~mask("avx")` is every flag but avx, met yet or not.
"""

import threading
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

EVERY_FLAG = -1

_bits: dict[str, int] = {}
_names: list[str] = []
_lock = threading.Lock()


def mask(flags: str | Iterable[str]) -> int:
    """The set of these flags, given as names or as one space-separated string."""
    result = 0
    for name in flags.split() if isinstance(flags, str) else flags:
        result |= _bits.get(name) or _register(name)
    return result


def names(flags: int) -> tuple[str, ...]:
    """The sorted names in a set. Of an open set, those that have been met."""
    return _sorted_names(flags & (1 << len(_names)) - 1)


@lru_cache(maxsize=4096)
def _sorted_names(flags: int) -> tuple[str, ...]:
    found = []
    while flags:
        lowest = flags & -flags
        found.append(_names[lowest.bit_length() - 1])
        flags ^= lowest
    return tuple(sorted(found))


def vmx_details(flags: int) -> int:
    """The `vmx-*` members of a set: capabilities of nested VMX, about seventy on any Xeon."""
    return mask(name for name in names(flags) if name.startswith("vmx-"))


def listing(flags: Iterable[str], limit: int = 12) -> str:
    """Flag names for a sentence: `vmx-*` last, and a long list cut short."""
    ordered = sorted(flags, key=lambda name: (name.startswith("vmx-"), name))
    if len(ordered) <= limit + 1:
        return ", ".join(ordered)
    return f"{', '.join(ordered[:limit])} and {len(ordered) - limit} more"


def _register(name: str) -> int:
    with _lock:
        if name not in _bits:
            _names.append(name)
            _bits[name] = 1 << (len(_names) - 1)
        return _bits[name]


class Bounds(NamedTuple):
    """What is known of a set of flags: it holds all of `sure` and nothing outside `possible`."""

    sure: int
    possible: int

    @property
    def exact(self) -> bool:
        return self.sure == self.possible

    def edited(self, add: int = 0, remove: int = 0) -> "Bounds":
        return Bounds((self.sure | add) & ~remove, (self.possible | add) & ~remove)


NOTHING_KNOWN = Bounds(0, EVERY_FLAG)
