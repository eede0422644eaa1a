"""Live-migrates one server along its route, and says what became of it."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import islice

from novapool.cloud.connections import CloudError
from novapool.cloud.nova_admin import MigrationRecord, Server
from novapool.operations.routes import Route
from novapool.operations.run import Move, Run, Stop, error, warning
from novapool.operations.site import LiveHost, Site
from novapool.plan import Finding

_ENDED = ("completed", "error", "failed", "cancelled")
_ATTEMPTS = 8
"""Each refusal leaves a failed action in the history that the server's owner sees."""


def move(
    run: Run, host: LiveHost, route: Route, hosts: Mapping[str, LiveHost], seconds: float
) -> None:
    """Raises Stop."""
    server, tried = route.server, list(islice(route.destinations, _ATTEMPTS))
    for name in tried:
        if run.site.nova.server(server.id) != server:
            return  # Its owner has done something to it, so it is looked at afresh.
        run.say(f"{host.name}: migrating {server} to {name}")
        if _migrate(run, host, server, hosts[name], seconds):
            for note in route.destinations[name]:
                run.report(warning(note.kind, note.message, host.name, name))
            return
        run.say(f"{host.name}: Nova refused {name} for {server}")
    message = (
        f"Nova's scheduler or its checks refused {', '.join(tried)} for {server}, which runs on "
        "where it was"
    )
    remedy = f"{_events(server)} `novapool drain --to` names other hosts."
    raise Stop(error("migration-refused", message, host.name, remedy=remedy))


def _migrate(run: Run, host: LiveHost, server: Server, to: LiveHost, seconds: float) -> bool:
    """False if Nova refused the destination before anything had moved."""
    nova = run.site.nova
    earlier = nova.last_migration(server.id)
    run.before_change()
    nova.live_migrate(server.id, to.service_name)

    def look() -> tuple[MigrationRecord | None, Server | None]:
        record = nova.last_migration(server.id)
        is_old = record and earlier and record.id == earlier.id
        return None if is_old else record, nova.server(server.id)

    def under_way() -> str | None:
        record, now = look()
        if now is None or (not now.task and now.status == "ERROR"):
            return None
        if record is None:
            return "Nova has not begun it"
        return f"it is {record.status}" if now.task or record.status not in _ENDED else None

    if state := run.wait(under_way, seconds):
        message = f"the migration of {server} has not ended in {seconds:g} s: {state}"
        remedy = "It goes on. Wait, or use `openstack server migration abort` or `force complete`."
        raise Stop(error("migration-slow", message, host.name, remedy=remedy))
    record, now = look()
    if now is None:
        return True
    if record and now.status != "ERROR":
        if record.status == "completed" and now.host == to.service_name:
            run.moves.append(Move(server.id, server.name, host.name, to.name))
            return True
        if not record.destination and now.host == server.host:
            return False
    raise Stop(_failure(run.site, host, to, now, record.status if record else "error"))


def _failure(site: Site, host: LiveHost, to: LiveHost, server: Server, ending: str) -> Finding:
    """Nova's ERROR does not tell whether the guest runs, or where; only libvirt does."""
    message = (
        f"the migration of {server} to {to.name} ended as {ending}; the server is {server.status} "
        f"on {server.host}"
    )
    runs = {}
    with suppress(CloudError):
        runs = {name: server.id in each for name, each in site.domains([host, to])[0].items()}
    if server.host == host.service_name and runs == {host.name: True, to.name: False}:
        message += f", and libvirt still runs it on {host.name}"
        # Nova sets ERROR only after its rollback, so it may not show yet.
        advice = (
            f"If Nova shows ERROR, `openstack server set --state active {server.id}` clears it."
        )
    else:
        advice = (
            f"See `virsh list` on {host.name} and {to.name} before you reboot it: a second copy "
            "would damage shared disks."
        )
    return error("migration-failed", message, host.name, remedy=f"{advice} {_events(server)}")


def _events(server: Server) -> str:
    return f"`openstack server event list {server.id}` leads to Nova's reason."
