"""How guests are laid over a host's NUMA nodes, and which nodes its networks are near."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from novapool.fleet.features.feature import (
    Conflict,
    Context,
    Feature,
    Need,
    futile,
    repeated,
    scheduler_filter,
)
from novapool.fleet.features.option import Mosk, Values, as_items, setting
from novapool.fleet.model import CommaSeparated, Model, OneOrMore, matching

Nodes = Annotated[
    tuple[Annotated[str, matching(r"[0-9]{1,4}", "a NUMA node's number")], ...], CommaSeparated
]


class Physnet(Model):
    name: Annotated[str, matching(r"[A-Za-z0-9_-]{1,64}", "letters, digits and `_-`")] = Field(
        description="Neutron's name for the physical network."
    )
    nodes: Nodes = Field(min_length=1, description="The NUMA nodes of its interfaces.")


def _physnets(mosk: Mosk) -> Any:
    names = as_items(mosk.option("neutron.physnets"))
    nodes = {name: mosk.option(f"neutron_physnet_{name}.numa_nodes") for name in names}
    return [{"name": name, "nodes": each} for name, each in nodes.items() if each] or None


class Numa(Feature):
    also_sets = ("neutron_physnet_*.numa_nodes",)

    pack: bool | None = setting(
        "compute.packing_host_numa_cells_allocation_strategy",
        "Fill one node before the next, instead of spreading guests.",
    )
    physnets: Annotated[tuple[Physnet, ...], OneOrMore] = setting(
        "neutron.physnets",
        "Keep guests near the networks that they use.",
        default=(),
        write=lambda physnets: tuple(each.name for each in physnets),
        read=_physnets,
    )
    tunnel_nodes: Nodes = setting(
        "neutron_tunnel.numa_nodes", "The NUMA nodes of the tunnel interface.", default=()
    )

    def options(self, pool: Context) -> Values:
        nodes = {f"neutron_physnet_{each.name}.numa_nodes": each.nodes for each in self.physnets}
        return {**super().options(pool), **nodes}

    def conflicts(self, pool: Context) -> Iterator[Conflict]:
        if twice := repeated(each.name for each in self.physnets):
            message = f"only the last entry for {twice} counts"
            yield futile("physnets", message, "List each network once, with all its nodes.")

    def needs(self, pool: Context) -> Iterator[Need]:
        yield scheduler_filter("NUMATopologyFilter", "NUMA placement")
