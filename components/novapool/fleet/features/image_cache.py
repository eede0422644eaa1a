"""The copies of Glance's images that a host keeps for guests on local disks."""

from collections.abc import Iterator
from typing import Self

from novapool.fleet.features.feature import Conflict, Context, Feature, Obstacle, futile
from novapool.fleet.features.option import setting
from novapool.fleet.model import Word


class ImageCache(Feature):
    interval: int | None = setting(
        "image_cache.manager_interval", "Seconds between clean-ups; -1 turns them off.", ge=-1
    )
    remove_unused: bool | None = setting(
        "image_cache.remove_unused_base_images", "Remove images that no guest uses."
    )
    keep_originals: int | None = setting(
        "image_cache.remove_unused_original_minimum_age_seconds",
        "Seconds to keep an unused image.",
        ge=0,
    )
    keep_resized: int | None = setting(
        "image_cache.remove_unused_resized_minimum_age_seconds",
        "Seconds to keep an unused resized copy.",
        ge=0,
    )
    folder: Word | None = setting(
        "image_cache.subdirectory_name", "The cache's folder in /var/lib/nova/instances."
    )

    @property
    def _folder(self) -> str:
        return self.folder or "_base"

    def conflicts(self, pool: Context) -> Iterator[Conflict]:
        if self.remove_unused and self.interval == -1:
            message = "nothing is removed while clean-ups are off"
            yield futile("remove_unused", message, "Give an `interval` of 0 or more.")

    def obstacles(self, destination: Self, nova: int) -> Iterator[Obstacle]:
        if self._folder != destination._folder:
            yield Obstacle(
                "The hosts keep their image caches in different folders, and a qcow2 disk names "
                "its base image by path."
            )

    def changes(self, old: Self) -> Iterator[Conflict]:
        if self._folder != old._folder:
            yield futile(
                "folder",
                f"running guests' disks still rest on images in {old._folder}, which Nova no "
                "longer cleans up",
                "Leave that folder in place until those guests are gone.",
            )
