"""Rules on what stands in the way of emptying a host."""

from collections.abc import Iterator

from novapool.base.data import grouped
from novapool.base.words import name_some
from novapool.rules import network, status
from novapool.rules.model import Found, Level, firm_rule
from novapool.schedule.evacuation import NETWORK_UNREAD, Evacuation

NO_EXEC = "If the pods cannot be entered, `--no-exec` goes by the fleet's files."


def _found(drain: Evacuation, message: str, remedy: str = "", level: Level | None = None) -> Found:
    return Found(message, None, [drain.host.name], remedy=remedy, level=level)


@firm_rule(
    "host-down", "error", remedy="Bring it back, or fence it and use `openstack server evacuate`."
)
def host_down(drain: Evacuation) -> Iterator[Found]:
    """A live migration is driven by the source's nova-compute."""
    if drain.is_down:
        yield _found(drain, "its Node or its nova-compute is down, so no guest can live-migrate")


@firm_rule(
    "servers-stay",
    "error",
    remedy="Move them with `openstack server migrate` and confirm it, or delete them; or pass "
    "`--leave-stopped`.",
)
def servers_stay(drain: Evacuation) -> Iterator[Found]:
    """A stopped server, and a resize that is not confirmed, keep their disks on the host."""
    message = f"servers that do not run here keep their disks here: {name_some(drain.stopped)}"
    if drain.stopped and drain.options.leave_stopped:
        yield _found(drain, message, "Move them before the host's disks are wiped.", "warning")
    elif drain.stopped:
        yield _found(drain, message)


@firm_rule(
    "server-immovable", "error", remedy="Confirm the resize or end the rescue; or stop them."
)
def server_immovable(drain: Evacuation) -> Iterator[Found]:
    """Nova live-migrates only active and paused servers."""
    after_error = (
        "A failed migration leaves them so. For those that `virsh list` shows on this host, "
        "`openstack server set --state active` clears it."
    )
    for state in sorted({server.status for server in drain.immovable}):
        servers = name_some(str(server) for server in drain.immovable if server.status == state)
        message = f"Nova live-migrates no server that is {state}, and these are running: {servers}"
        yield _found(drain, message, after_error if state == "ERROR" else "")


@firm_rule("guest-unlisted", "warning", remedy="See `virsh list` on the host.")
def guest_unlisted(drain: Evacuation) -> Iterator[Found]:
    """After a failed migration, libvirt can run a guest that Nova places elsewhere."""
    if strays := name_some(drain.strays):
        yield _found(drain, f"libvirt runs guests that Nova does not place here: {strays}")


@status.host_unread.rule.check
def host_unread(drain: Evacuation) -> Iterator[Found]:
    if drain.unread:
        message = f"the CPUs that the guests carry are not known: {drain.unread}"
        yield _found(drain, message, NO_EXEC)


@network.UNREAD.check
def network_unread(drain: Evacuation) -> Iterator[Found]:
    for unread in network.unread(drain.network_unread):
        if NETWORK_UNREAD in drain.options.accepted:
            yield Found(unread.message, level="warning")
        else:
            remedy = f"{unread.remedy} `--accept {NETWORK_UNREAD}` goes on without it."
            yield _found(drain, unread.message, remedy)


@firm_rule(
    "no-destination", "error", remedy="Make a host fit for them, or stop or cold-migrate them."
)
def no_destination(drain: Evacuation) -> Iterator[Found]:
    """A guest is sent only to a host that has room, and that is clear for its own CPU or whose
    doubts are accepted by name."""
    stuck = ((route.why_not, str(route.server)) for route in drain.routes if not route.destinations)
    for why, servers in grouped(stuck).items():
        yield _found(drain, f"no host is clear for {name_some(servers)}{why}")
