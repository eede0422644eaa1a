"""The OpenStack releases that novapool knows."""

from typing import NamedTuple

from novapool.fleet.errors import quotable


class Release(NamedTuple):
    name: str
    """As image tags spell it: `zed`, `2025.1`."""
    code_name: str
    nova: int
    """Nova's major version."""


RELEASES = (
    Release("zed", "zed", 26),
    Release("2023.1", "antelope", 27),
    Release("2023.2", "bobcat", 28),
    Release("2024.1", "caracal", 29),
    Release("2024.2", "dalmatian", 30),
    Release("2025.1", "epoxy", 31),
    Release("2025.2", "flamingo", 32),
    Release("2026.1", "gazpacho", 33),
    Release("2026.2", "hibiscus", 34),
)


def find_release(text: str) -> Release:
    """The release with this number or code name, in any letter case."""
    for release in RELEASES:
        if text.strip().lower() in (release.name, release.code_name):
            return release
    known = ", ".join(
        r.name if r.name == r.code_name else f"{r.name} ({r.code_name})" for r in RELEASES
    )
    raise ValueError(f"unknown OpenStack release '{quotable(text)}'; use one of {known}")
