"""Small operations on plain data, and on integers as sets of bits."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from itertools import compress
from operator import and_, or_
from typing import Any, TypeVar

K = TypeVar("K")
V = TypeVar("V")
P = TypeVar("P", bound=tuple[str, ...])

_AS_BYTES = bytes.maketrans(b"01", b"\0\1")


def grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    """The values by their keys, both in the order in which they come."""
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return dict(groups)


def nested(values: Mapping[P, Any]) -> dict[str, Any]:
    """From values by their paths of keys to mappings within mappings."""
    tree: dict[str, Any] = {}
    for keys, value in values.items():
        node = tree
        for key in keys[:-1]:
            node = node.setdefault(key, {})
        node[keys[-1]] = value
    return tree


def without_empty(values: Mapping[K, Any]) -> dict[K, Any]:
    return {key: value for key, value in values.items() if value}


def as_list(value: Any) -> list[Any]:
    """One value stands for a list of one, and None for an empty list."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def as_items(value: Any) -> list[Any]:
    """Like `as_list`, and text is also split at its commas."""
    items: list[Any] = []
    for item in as_list(value):
        items += filter(None, map(str.strip, item.split(","))) if isinstance(item, str) else [item]
    return items


def is_true(value: object) -> bool:
    """As oslo.config reads a boolean."""
    return str(value).strip().lower() in ("true", "1", "yes", "on")


def union(sets: Iterable[int]) -> int:
    return reduce(or_, sets, 0)


def intersection(sets: Iterable[int]) -> int:
    return reduce(and_, sets, -1)


def digits(members: int) -> bytes:
    """A byte for each position up to the last member's: 1 for a member, and else 0."""
    return f"{members:b}"[::-1].encode().translate(_AS_BYTES)


def positions(members: int) -> Iterator[int]:
    found = digits(members)
    return compress(range(len(found)), found)
