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
    record: CampaignRecord | None
    """What is to be kept of the earlier one."""


def agenda(
    plan: Plan,
    occupancy: Occupancy,
    chosen: Collection[str],
    selection: str,
    record: CampaignRecord | None,
    *,
    restarts: bool = False,
) -> Agenda:
    disabled = {name for name, state in occupancy.hosts.items() if not state.enabled}
    if record and (restarts or not record.selection):
        record = record.ended(disabled)
    unfinished = record if record and record.selection else None
    conflict, resumption, done = None, "", []
    if unfinished and unfinished.selection != selection:
        conflict = f"the campaign of {unfinished.began} over {unfinished.selection} is unfinished"
    elif unfinished:
        done = sorted(set(chosen).intersection(unfinished.done))
        so_far = f"{len(done)} of {len(chosen)} hosts are done"
        resumption = f"going on with the campaign of {unfinished.began}: {so_far}"
    occupied = {server.host for server in occupancy.servers.values() if server.is_running}
    recorded = record.begun if record else {}
    hosts, begun, skipped = [], [], {}
    for name in sorted(set(chosen).difference(done)):
        state = occupancy.hosts.get(name)
        if state is None:
            skipped[name] = "the cluster or the snapshot does not have it"
        elif name in disabled and (name in recorded or state.reason.startswith(MAINTAINING)):
            begun.append(name)
        elif name in plan.hosts and plan.hosts[name].facts.maintenance:
            skipped[name] = "it is marked `maintenance`"
        elif (state.unread or not state.up) and state.is_listed and name not in occupied:
            skipped[name] = "its libvirt cannot be read" if state.up else "it is down"
        else:
            hosts.append(name)
    return Agenda(sorted([*hosts, *begun]), begun, done, skipped, conflict, resumption, record)
