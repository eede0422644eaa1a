"""Moves one guest, and finds out how that has ended."""

from contextlib import suppress
from typing import Literal

from novapool.cloud.connections import CloudError
from novapool.cloud.nova import MigrationRecord
from novapool.cloud.session import Unanswered
from novapool.cloud.site import Site
from novapool.operations.run import Run, Stop
from novapool.rules import outcomes
from novapool.rules.model import Finding
from novapool.schedule.model import GuestMove
from novapool.snapshot import LiveHost, Server

Ending = Literal["moved", "deleted", "refused"]
_ENDED = ("completed", "done", "error", "failed", "cancelled")
_NOT_BEGUN = "Nova has not begun it"


def migrate(
    run: Run, host: LiveHost, server: Server, to: LiveHost, seconds: float, *, cold: bool = False
) -> Ending:
    """`cold` evacuates it. It is `refused` only if nothing has moved. Raises Stop."""
    nova, kind = run.site.nova, "evacuation" if cold else "live-migration"
    earlier = nova.last_migration(server.id, kind)
    run.before_change()
    # If the answer is lost, the request is not sent again: its record shows whether it arrived.
    with suppress(Unanswered):
        (nova.evacuate if cold else nova.live_migrate)(server.id, to.service_name)

    def look() -> tuple[MigrationRecord | None, Server | None]:
        record = nova.last_migration(server.id, kind)
        is_old = record and earlier and record.id == earlier.id
        return None if is_old else record, nova.server(server.id)

    def under_way() -> str | None:
        record, now = look()
        if now is None or (not (now.task or cold) and now.status == "ERROR"):
            return None
        if record is None:
            return _NOT_BEGUN
        return f"it is {record.status}" if now.task or record.status not in _ENDED else None

    def has_task() -> str | None:
        """Asked first, because the list of migrations costs Nova more than one server does."""
        now = nova.server(server.id)
        return f"its task is {now.task}" if now and now.task else None

    if run.wait(lambda: _NOT_BEGUN if under_way() == _NOT_BEGUN else None, min(seconds, 60)):
        raise CloudError(f"Nova has no record of the request to migrate {server}")
    if state := run.wait(lambda: has_task() or under_way(), seconds):
        message = f"the migration of {server} has not ended in {seconds:g} s: {state}"
        raise Stop(outcomes.MIGRATION_SLOW(message, host.name))
    record, now = look()
    if now is None:
        return "deleted"
    is_complete = record and record.status in ("completed", "done")
    if is_complete and now.host == to.service_name and now.status != "ERROR":
        run.moves.append(GuestMove(server.id, server.name, host.name, to.name))
        return "moved"
    # A refused evacuation leaves the server in ERROR, from which it can be tried again.
    is_untouched = cold or not ((record and record.destination) or now.status == "ERROR")
    if record and now.host == server.host and is_untouched:
        return "refused"
    raise Stop(_failure(run.site, host, to, now, record.status if record else "error"))


def _failure(site: Site, host: LiveHost, to: LiveHost, server: Server, ending: str) -> Finding:
    """Nova's ERROR does not tell whether the guest runs, or where; only libvirt does."""
    message = (
        f"the migration of {server} to {to.name} ended as {ending}; the server is {server.status} "
        f"on {server.host}"
    )
    runs = {}
    with suppress(CloudError):
        runs = {name: server.id in guests for name, guests in site.domains([host, to])[0].items()}
    if server.host == host.service_name and runs == {host.name: True, to.name: False}:
        message += f", and libvirt still runs it on {host.name}"
        # Nova sets ERROR only after its rollback, so it may not show yet.
        reset = f"openstack server set --state active {server.id}"
        advice = f"If Nova shows ERROR, `{reset}` clears it."
    else:
        advice = (
            f"See `virsh list` on {host.name} and {to.name} before you reboot it: a second copy "
            "would damage shared disks."
        )
    return outcomes.MIGRATION_FAILED(message, host.name, remedy=f"{advice} {events(server.id)}")


def events(server: str) -> str:
    return f"`openstack server event list {server}` leads to Nova's reason."
