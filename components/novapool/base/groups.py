"""Gathers values under their keys."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    """Keys and values keep the order in which they come."""
    found = defaultdict(list)
    for key, value in pairs:
        found[key].append(value)
    return dict(found)
