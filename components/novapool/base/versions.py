"""Versions of libvirt, QEMU and Linux, as they and their distributions write them."""

import re
from functools import lru_cache

Version = tuple[int, ...]
"""Up to three numbers. Empty where the version is not known."""

_PACKED = re.compile(r"[0-9]{7,8}")
_DOTTED = re.compile(r"(?:v|[0-9]+:)?([0-9]{1,9}(?:\.[0-9]{1,9}){0,2})")


@lru_cache(maxsize=4096)
def parse_version(text: str | None) -> Version:
    """The numbers of `8.2.2`, `6.8.0-45-generic`, `1:9.0.0-4`, or libvirt's packed `10000000`."""
    text = (text or "").strip()
    if _PACKED.fullmatch(text):
        return int(text[:-6]), int(text[-6:-3]), int(text[-3:])
    match = _DOTTED.match(text)
    return tuple(map(int, match[1].split("."))) if match else ()


def is_older(version: Version, than: Version) -> bool:
    """Whether it is proven older. Only the numbers that both give count: 8.2 may be 8.2.2."""
    return version[: len(than)] < than[: len(version)]
