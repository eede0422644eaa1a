"""Which of the selected hosts a campaign still has to take."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from novapool.plan import Plan
from novapool.snapshot import MAINTAINING
from novapool.snapshot.occupancy import CampaignRecord, Occupancy


class Agenda(NamedTuple):
    hosts: list[str]
    begun: list[str]
    done: list[str]
    skipped: Mapping[str, str]
    conflict: str | None
    """Why the campaign that is unfinished is not this one."""
    resumption: str
    """Empty for a new campaign."""


def agenda(
    plan: Plan,
    occupancy: Occupancy,
    chosen: Collection[str],
    selection: str,
    record: CampaignRecord | None,
) -> Agenda:
    conflict = None
    if record and record.selection != selection:
        conflict = f"the campaign of {record.began} over {record.selection} is unfinished"
    done = sorted(set(chosen).intersection(record.done if record and not conflict else ()))
    occupied = {server.host for server in occupancy.servers.values()}
    hosts, begun, skipped = [], [], {}
    for name in sorted(set(chosen).difference(done)):
        state = occupancy.hosts.get(name)
        if state is None:
            skipped[name] = "the cluster or the snapshot does not have it"
        elif not state.enabled and state.reason == MAINTAINING:
            begun.append(name)
        elif name in plan.hosts and plan.hosts[name].facts.maintenance:
            skipped[name] = "it is marked `maintenance`"
        elif not state.up and state.is_listed and name not in occupied:
            skipped[name] = "it is down"
        else:
            hosts.append(name)
    so_far = f"{len(done)} of {len(chosen)} hosts are done"
    resumption = f"going on with the campaign of {record.began}: {so_far}" if record else ""
    return Agenda(sorted([*hosts, *begun]), begun, done, skipped, conflict, resumption)
