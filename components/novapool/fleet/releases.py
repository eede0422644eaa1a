"""The OpenStack releases that novapool knows."""

from typing import NamedTuple

from novapool.fleet.errors import quotable


class Release(NamedTuple):
    name: str
    """As image tags spell it: `zed`, `2025.1`."""
    code_name: str
    nova: int
    """Nova's major version."""
    least_libvirt: tuple[int, int]
    least_qemu: tuple[int, int]
    """Beside an older one of either, nova-compute does not start."""

    @property
    def oldest_peer(self) -> int:
        """The oldest Nova that may still run on another host when this one starts."""
        return self.nova - (2 if self.name.endswith(".1") else 1)


RELEASES = (
    Release("zed", "zed", 26, (6, 0), (4, 2)),
    Release("2023.1", "antelope", 27, (6, 0), (4, 2)),
    Release("2023.2", "bobcat", 28, (7, 0), (5, 2)),
    Release("2024.1", "caracal", 29, (7, 0), (5, 2)),
    Release("2024.2", "dalmatian", 30, (7, 0), (5, 2)),
    Release("2025.1", "epoxy", 31, (8, 0), (6, 2)),
    Release("2025.2", "flamingo", 32, (8, 0), (6, 2)),
    Release("2026.1", "gazpacho", 33, (8, 0), (6, 2)),
    Release("2026.2", "hibiscus", 34, (8, 0), (6, 2)),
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
