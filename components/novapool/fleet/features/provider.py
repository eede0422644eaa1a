"""Traits and resource classes of your own, on each host's resource provider in Placement."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field

from novapool.fleet.features.feature import (
    Conflict,
    Context,
    Feature,
    Obstacle,
    futile,
    refused,
    repeated,
)
from novapool.fleet.features.option import setting
from novapool.fleet.model import CommaSeparated, Model, OneOrMore, matching

_MOST = 2**31 - 1


def _not_ours(name: str) -> str:
    if name.startswith("CUSTOM_NOVAPOOL_"):
        raise ValueError("names that start with CUSTOM_NOVAPOOL_ are those of pools and groups")
    return name


Custom = Annotated[
    str,
    matching(r"CUSTOM_[A-Z0-9_]{1,248}", "CUSTOM_ and then capitals, digits and `_`"),
    AfterValidator(_not_ours),
]


class Inventory(Model):
    name: Custom = Field(description="The class, such as `CUSTOM_LICENCE`.")
    total: int = Field(ge=1, le=_MOST, description="How much each host has.")
    reserved: int | None = Field(None, ge=0, description="How much of it guests do not get.")
    max_unit: int | None = Field(None, ge=1, le=_MOST, description="The most for one guest.")
    allocation_ratio: float | None = Field(
        None, gt=0, allow_inf_nan=False, description="How far it is overcommitted."
    )


class Provider(Feature):
    traits: Annotated[tuple[Custom, ...], CommaSeparated] = setting(
        None, "Traits, for a flavor's `trait:NAME`.", default=()
    )
    resources: Annotated[tuple[Inventory, ...], OneOrMore] = setting(
        None, "Resource classes, for a flavor's `resources:NAME`.", default=()
    )

    @property
    def _classes(self) -> set[str]:
        return {each.name for each in self.resources}

    def steps(self) -> Iterator[Mapping[str, Any]]:
        inventories = {
            each.name: {k: v for k, v in each if k != "name" and v is not None}
            for each in self.resources
        }
        yield {"step": "provider", "traits": sorted({*self.traits}), "inventories": inventories}

    def conflicts(self, pool: Context) -> Iterator[Conflict]:
        if twice := repeated(each.name for each in self.resources):
            yield futile("resources", f"only the last entry for {twice} counts", "List it once.")
        for each in self.resources:
            if (each.reserved or 0) > each.total:
                message = f"Placement rejects {each.name}, which reserves more than its total"
                yield refused("resources", message, "Lower `reserved`.")

    def obstacles(self, destination: Self, nova: int) -> Iterator[Obstacle]:
        if lacking := {*self.traits, *self._classes} - {*destination.traits, *destination._classes}:
            yield Obstacle(
                f"The destination's pool lacks {', '.join(sorted(lacking))}, so guests that "
                "require that cannot move."
            )

    def changes(self, old: Self) -> Iterator[Conflict]:
        if left := sorted({*old.traits, *old._classes} - {*self.traits, *self._classes}):
            yield futile(
                "traits" if left[0] in old.traits else "resources",
                f"Placement keeps {', '.join(left)} on these hosts, as Nova only ever adds",
                "Remove it with `openstack resource provider trait set` or `inventory delete`.",
            )
