"""Placement: providers, their traits, and the room that they have."""

from collections import Counter, defaultdict
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from novapool.base.data import grouped
from novapool.cloud.connections import CloudError
from novapool.cloud.session import OpenStackSession
from novapool.snapshot import LiveAggregate, Room


class Placement(OpenStackSession):
    def rooms(self, roots: Collection[str]) -> dict[str, Room]:
        """By the ids of these root providers, as far as they exist."""
        listed = self._providers() if roots else ()
        trees = grouped((provider["root_provider_uuid"], provider["uuid"]) for provider in listed)
        asked = [root for root in roots if root in trees]
        with ThreadPoolExecutor(8) as pool:
            return dict(zip(asked, pool.map(self._room, map(trees.get, asked)), strict=True))

    def _room(self, tree: list[str] | None) -> Room:
        capacity, largest, traits = Counter[str](), Counter[str](), set[str]()
        claims = defaultdict[str, Counter[str]](Counter)
        for path in (f"/resource_providers/{provider}" for provider in tree or ()):
            for kind, held in self._get("placement", f"{path}/inventories")["inventories"].items():
                capacity[kind] += int((held["total"] - held["reserved"]) * held["allocation_ratio"])
                largest[kind] = max(largest[kind], held["max_unit"])
            for user, held in self._get("placement", f"{path}/allocations")["allocations"].items():
                claims[user].update(held["resources"])
            traits.update(self._get("placement", f"{path}/traits")["traits"])
        traits.discard("COMPUTE_STATUS_DISABLED")
        limits = {kind: most for kind, most in largest.items() if most < capacity[kind]}
        return Room(dict(capacity), limits, traits, dict(claims))

    def providers_in(self, aggregate: LiveAggregate) -> set[str]:
        return {provider["name"] for provider in self._providers(member_of=aggregate.uuid)}

    def traits(self, prefix: str) -> list[str]:
        return list(self._get("placement", "/traits", name=f"startswith:{prefix}")["traits"])

    def create_trait(self, trait: str) -> None:
        self._send("PUT", f"/traits/{trait}", service="placement")

    def delete_trait(self, trait: str) -> None:
        self._send("DELETE", f"/traits/{trait}", absent_ok=True, service="placement")

    def providers_with(self, trait: str) -> set[str]:
        known = trait in self.traits(trait)
        return {found["name"] for found in (self._providers(required=trait) if known else ())}

    def set_trait(self, provider: str, trait: str, *, held: bool) -> None:
        """Nova writes a provider's traits too, so a write can meet a newer generation."""
        path = f"/resource_providers/{self._providers(name=provider)[0]['uuid']}/traits"
        for tries_left in reversed(range(5)):
            body = self._get("placement", path)
            body["traits"] = sorted({*body["traits"], trait} - (set() if held else {trait}))
            try:
                self._send("PUT", path, body, service="placement")
            except CloudError:
                if not tries_left:
                    raise
            else:
                return

    def _providers(self, **query: str) -> Any:
        return self._get("placement", "/resource_providers", **query)["resource_providers"]
