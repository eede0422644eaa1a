"""Which kinds of host have nowhere to send their guests, and what comes nearest."""

from collections.abc import Iterator
from typing import NamedTuple

from novapool.cpu import GuestCpu, Verdict
from novapool.plan.memo import per_plan
from novapool.plan.migration.kinds import HostKind
from novapool.plan.migration.paths import Paths, fleet_paths, hosts_in_service, positions
from novapool.plan.migration.reasons import Migration
from novapool.plan.migration.verdicts import judge
from novapool.plan.model import Plan


class Stuck(NamedTuple):
    """Hosts with guests for which no destination is clear."""

    kind: HostKind
    hosts: tuple[str, ...]
    nearest: str | None
    """The host that comes nearest to taking the first one's guests. None if it has no neighbour."""
    guest: GuestCpu
    """The setting whose guests are stuck."""
    migration: Migration | None

    @property
    def verdict(self) -> Verdict:
        return self.migration.verdict if self.migration else Verdict.blocked


@per_plan
def stuck_hosts(plan: Plan) -> tuple[Stuck, ...]:
    """Hosts in service that cannot be drained, or for which that cannot be told."""
    return tuple(_stuck(plan))


def _stuck(plan: Plan) -> Iterator[Stuck]:
    paths, members = fleet_paths(plan), hosts_in_service(plan)
    kinds = paths.sources
    # A host is no destination for itself, but another host of its kind is.
    others = [-1 if len(hosts) > 1 else ~(1 << at) for at, hosts in enumerate(members)]
    suspects = [at for at in range(len(kinds)) if not paths.clear[at] & others[at]]
    if not suspects:
        return
    # Guests of earlier settings need not go where the others go.
    owners = [(at, guest) for at in suspects for guest in kinds[at].guests]
    rows = [at for at, _ in owners]
    if len(owners) > len(suspects):
        paths = Paths([kinds[at]._replace(guests=(guest,)) for at, guest in owners], kinds)
        rows = list(range(len(owners)))
    worst: dict[int, Stuck] = {}
    for row, (at, guest) in zip(rows, owners, strict=True):
        if paths.clear[row] & others[at] or (at in worst and worst[at].verdict is Verdict.blocked):
            continue
        kind, hosts = kinds[at], members[at]
        worst[at] = Stuck(kind, hosts, None, guest, None)
        if near := paths.nearest_misses(row, others[at]):
            target = at if near >> at & 1 else next(positions(near))
            worst[at] = Stuck(
                kind, hosts, members[target][-1], guest, judge(kind, kinds[target], [guest])
            )
    yield from worst.values()
