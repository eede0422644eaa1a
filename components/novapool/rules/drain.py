"""Rules on what stands in the way of emptying hosts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from novapool.base.data import grouped
from novapool.base.words import name_some
from novapool.plan import Plan
from novapool.plan.migration import Reason
from novapool.rules import network, outcomes, status
from novapool.rules.model import Finding, Found, Level, firm_rule
from novapool.schedule.model import GUEST_UNLISTED, Hindrance, Move, Request, Schedule, Stuck
from novapool.schedule.room import Room
from novapool.schedule.routes import NETWORK_UNREAD
from novapool.snapshot.occupancy import Occupancy

NO_EXEC = "If the pods cannot be entered, `--no-exec` goes by the fleet's files."


@dataclass(frozen=True)
class Planned:
    """A schedule, with what it was made from."""

    plan: Plan
    occupancy: Occupancy
    request: Request
    schedule: Schedule
    skips_stuck: bool = False
    """Hosts with stuck guests are left out, so those are no errors."""

    def notes(self, move: Move) -> Sequence[Reason]:
        return self._room.notes(move)

    @cached_property
    def _room(self) -> Room:
        return Room(self.plan, self.occupancy, self.request)

    def names(self, servers: Sequence[Stuck]) -> str:
        return name_some(self.occupancy.called(found.server) for found in servers)

    def stuck(self, hindrance: Hindrance) -> Iterator[tuple[str, str, list[str]]]:
        """Each reason, with the names of its servers, and their hosts."""
        hindered = (found for found in self.schedule.stuck if found.hindrance == hindrance)
        for reason, servers in grouped((found.reason, found) for found in hindered).items():
            yield reason, self.names(servers), sorted({found.host for found in servers})

    def found(self, message: str, hosts: Sequence[str], remedy: str = "") -> Found:
        level: Level | None = "warning" if self.skips_stuck else None
        return Found(message, None, hosts, remedy=remedy, level=level)


def busy(planned: Planned) -> Iterator[Finding]:
    """For a dry run. A run waits for these servers."""
    if servers := planned.schedule.busy:
        names = name_some(map(planned.occupancy.called, servers))
        hosts = {planned.occupancy.servers[server].host or "" for server in servers}
        message = f"busy servers are judged once their tasks have ended: {names}"
        yield outcomes.HOST_BUSY(message, *hosts, level="warning")


def skipped(hosts: Mapping[str, str]) -> Iterator[Finding]:
    """From why each host is left out of a campaign."""
    for why, names in grouped((why, host) for host, why in hosts.items()).items():
        remedy = "Take them later, with `--host`."
        yield outcomes.HOST_SKIPPED(
            f"left out, because {why}", *names, remedy=remedy, level="warning"
        )


@firm_rule("host-down", "error", remedy="Bring it back, or fence it and use `novapool evacuate`.")
def host_down(planned: Planned) -> Iterator[Found]:
    """A live migration is driven by the source's nova-compute."""
    down = [host for _, _, hosts in planned.stuck("down") for host in hosts]
    if hosts := sorted({*down, *planned.schedule.unlisted}):
        message = "a Node, a nova-compute or a cell is down, so no guest can live-migrate from here"
        yield planned.found(message, hosts)


@firm_rule(
    "servers-stay",
    "error",
    remedy="Move them with `openstack server migrate` and confirm it, or delete them; or pass "
    "`--leave-stopped`.",
)
def servers_stay(planned: Planned) -> Iterator[Found]:
    """A stopped server, and a resize that is not confirmed, keep their disks on the host."""
    if stopped := [found for found in planned.schedule.stuck if found.hindrance == "stopped"]:
        message = f"servers that do not run here keep their disks here: {planned.names(stopped)}"
        yield planned.found(message, sorted({found.host for found in stopped}))
    if staying := planned.schedule.staying:
        message = f"servers stay on their hosts, as you have allowed: {planned.names(staying)}"
        remedy = "They go down with their host. Move them before its disks are wiped."
        yield Found(message, None, {found.host for found in staying}, (), remedy, "warning")


@firm_rule(
    "server-immovable", "error", remedy="Confirm the resize or end the rescue; or stop them."
)
def server_immovable(planned: Planned) -> Iterator[Found]:
    """Nova live-migrates only active and paused servers, and evacuates no paused one."""
    after_error = (
        "A failed migration leaves them so. For those that `virsh list` shows on this host, "
        "`openstack server set --state active` clears it."
    )
    to_evacuate = "After `openstack server set --state error`, it does."
    for reason, servers, hosts in planned.stuck("immovable"):
        remedy = to_evacuate if "evacuates" in reason else after_error * ("ERROR" in reason)
        yield planned.found(f"{reason.removesuffix('.')}: {servers}", hosts, remedy)


@firm_rule(
    "disk-lost",
    "error",
    remedy="Repair the host to save their data, or name each with `--rebuild SERVER`.",
)
def disk_lost(planned: Planned) -> Iterator[Found]:
    """An evacuation gives a guest with a local disk a new one, from its image."""
    for _, servers, hosts in planned.stuck("disk"):
        yield planned.found(f"servers would lose their local disks, and so stay: {servers}", hosts)


@firm_rule(GUEST_UNLISTED, "warning", remedy="See `virsh list` on the host.")
def guest_unlisted(planned: Planned) -> Iterator[Found]:
    """After a failed migration, libvirt can run a guest that Nova places elsewhere."""
    for name in sorted(planned.occupancy.hosts.keys() & set(planned.request.hosts)):
        if strays := name_some(planned.occupancy.hosts[name].strays):
            yield Found(
                f"libvirt runs guests that Nova does not place here: {strays}", None, [name]
            )


@firm_rule(
    "host-not-empty",
    "error",
    remedy="After a failed migration such a guest can be the only copy. See `virsh list`. "
    f"`--accept {GUEST_UNLISTED}` lets it go down with its host.",
)
def host_not_empty(planned: Planned) -> Iterator[Found]:
    """Nova moves only the guests that it places on the host."""
    if hosts := planned.schedule.astray:
        yield planned.found("guests run here that Nova cannot move", hosts)


@status.host_unread.rule.check
def host_unread(planned: Planned) -> Iterator[Found]:
    for reason, servers, hosts in planned.stuck("unread"):
        yield planned.found(f"{servers} cannot be judged. {reason}", hosts, NO_EXEC)


@network.UNREAD.check
def network_unread(planned: Planned) -> Iterator[Found]:
    sources = {move.source for move in planned.schedule.moves}
    for unread in network.unread(planned.occupancy.network_unread if sources else None):
        if NETWORK_UNREAD in planned.request.allowed.accepted:
            yield Found(unread.message, level="warning")
        else:
            remedy = f"{unread.remedy} `--accept {NETWORK_UNREAD}` goes on without it."
            yield Found(unread.message, None, sources, remedy=remedy)


@firm_rule(
    "no-destination", "error", remedy="Make a host fit for them, or stop or cold-migrate them."
)
def no_destination(planned: Planned) -> Iterator[Found]:
    """A guest is sent only to a host that is proven clear for its own CPU, and that has room."""
    for reason, servers, hosts in planned.stuck("no-destination"):
        lines = "".join(f"\n  {line}" for line in reason.splitlines())
        yield planned.found(f"no host is clear for {servers}{lines}", hosts)
