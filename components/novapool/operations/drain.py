"""Empties a host by live migration."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Literal, NamedTuple

from novapool.base.words import name_some
from novapool.cloud.connections import CloudError
from novapool.cloud.nova import MigrationRecord
from novapool.cloud.session import Unanswered
from novapool.cloud.site import Site, named
from novapool.operations import services
from novapool.operations.run import ContradictionError, GuestMove, Run, Stop
from novapool.render.labels import NOVA_COMPUTE
from novapool.rules import drain as drain_rules
from novapool.rules import outcomes
from novapool.rules.catalogue import judge
from novapool.rules.model import Finding, errors_in
from novapool.schedule.evacuation import DrainOptions, Evacuation, Route, plan_evacuation
from novapool.snapshot import DRAINED, MARKS, LiveHost, Server

_SCHEDULING_SECONDS = 120


@dataclass
class Drainer:
    run: Run
    options: DrainOptions

    def plan(
        self, sources: Collection[LiveHost], hosts: Mapping[str, LiveHost], together: bool = False
    ) -> Iterator[tuple[Evacuation, list[Finding]]]:
        """Changes nothing. Hosts that go `together` share the room, and take no guests."""
        site = self.run.site
        snapshot = site.before_drain(sources, hosts, self.options)
        shared, leaving = dict(snapshot.free_memory), [h.name for h in sources if together]
        for host in sources:
            free = shared if together else dict(shared)
            evacuation = plan_evacuation(site.plan, snapshot, host, self.options, free, leaving)
            yield evacuation, judge("drain", evacuation)

    def empty(self, host: LiveHost, mark: str) -> None:
        """Returns once no guest runs there or is on its way. Raises Stop."""
        run, site = self.run, self.run.site
        services.take_out(run, host, mark)
        self.await_scheduler()
        while True:
            hosts = site.hosts()
            host = hosts.get(host.name) or site.again(host)
            # Asked first, or a guest could arrive between the list of servers and the question.
            quiet = not self.activity(host)
            ((evacuation, findings),) = self.plan([host], hosts)
            if errors_in(findings):
                raise Stop(*findings)
            for route in evacuation.routes:
                move(run, host, route, hosts, self.options.seconds)
            if activity := self.activity(host):
                run.say(f"{host.name}: waiting, because {activity}")
                if activity := run.wait(partial(self.activity, host), self.options.seconds):
                    message = f"after {self.options.seconds:g} s, {activity}"
                    raise Stop(outcomes.HOST_BUSY(message, host.name))
            elif quiet and not (evacuation.routes or evacuation.busy):
                run.report(*findings)
                return
            services.take_out(run, host, mark)

    def await_scheduler(self) -> None:
        """It may have chosen a host that is now disabled, some time before a record says so."""
        nova = self.run.site.nova
        if pending := nova.undecided():
            self.run.wait(lambda: name_some(pending & nova.undecided()), _SCHEDULING_SECONDS)

    def activity(self, host: LiveHost) -> str | None:
        """What a restart of the host's pods would break just now."""
        nova = self.run.site.nova
        # A nova-compute that does not run ends no task, and only its restart clears them.
        compute = host.pods.get(NOVA_COMPUTE)
        works = not (compute and compute.problem and (compute.failing or host.is_dead))
        if moving := nova.migrating(host.service_name, stalled=works).get(host.service_name):
            return f"a migration is in flight ({name_some(sorted(moving), 3)})"
        for server in self.run.site.servers([host])[host.name] if works else ():
            if server.task:
                return f"the server {server} is busy ({server.task})"
        return None


def first_choices(evacuation: Evacuation) -> list[GuestMove]:
    """The moves, if the scheduler agrees with every first choice."""
    return [
        GuestMove(route.server.id, route.server.name, evacuation.host.name, destination)
        for route in evacuation.routes
        for destination in islice(route.destinations, 1)
    ]


def drain(drainer: Drainer, host: LiveHost) -> None:
    """Refuses before it changes anything if it sees that it could not finish."""
    run, site = drainer.run, drainer.run.site
    ((evacuation, findings),) = drainer.plan([site.again(host)], site.hosts())
    if errors_in(findings):
        raise Stop(*findings)
    if run.dry:
        run.moves += first_choices(evacuation)
        run.report(*findings)
        if busy := [str(server) for server in evacuation.busy]:
            message = f"busy servers are judged once their tasks have ended: {name_some(busy)}"
            run.report(outcomes.HOST_BUSY(message, host.name, level="warning"))
        return
    drainer.empty(host, DRAINED)
    if any(found.rule == drain_rules.guest_unlisted.rule.id for found in run.findings):
        message = "guests still run here, and Nova cannot move them"
        raise Stop(outcomes.HOST_NOT_EMPTY(message, host.name))


def undo(run: Run, host: LiveHost) -> None:
    host = run.site.again(host)
    if host.service and not host.service.enabled and not host.mark:
        reason = host.service.reason or "no reason"
        message = f"novapool did not disable it, so it stays so ({reason})"
        remedy = f"`openstack compute service set --enable {host.service_name} nova-compute`"
        run.report(outcomes.DISABLED_BY_OTHERS(message, host.name, remedy=remedy))
    elif not run.dry:
        services.put_back(run, host, *MARKS)


class Drained(NamedTuple):
    host: str
    service: Literal["enabled", "disabled", "unregistered", "unknown"]


def drain_host(run: Run, host: str, options: DrainOptions, *, undoing: bool) -> Drained:
    """Hosts go by their names in the fleet, in Kubernetes or in Nova."""
    hosts = run.site.hosts()
    name, *only_to = named(hosts, [host, *options.only_to])
    if name in only_to:
        raise ContradictionError(f"--to names {name}, which is the host to drain")
    drainer, found = Drainer(run, replace(options, only_to=only_to)), hosts[name]
    run.under_lock(
        f"the drain of {name}", lambda: undo(run, found) if undoing else drain(drainer, found)
    )
    try:
        service = run.site.again(found).service
    except CloudError:
        return Drained(name, "unknown")
    if not service:
        return Drained(name, "unregistered")
    return Drained(name, "enabled" if service.enabled else "disabled")


_ENDED = ("completed", "error", "failed", "cancelled")
_NOT_BEGUN = "Nova has not begun it"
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
                message = f"{note.kind}, from {host.name} to {name}: {note.message}"
                run.report(outcomes.MIGRATION_NOTE(message, host.name, name))
            return
        run.say(f"{host.name}: Nova refused {name} for {server}")
    message = (
        f"Nova's scheduler or its checks refused {', '.join(tried)} for {server}, which runs on "
        "where it was"
    )
    remedy = f"{_events(server)} {outcomes.MIGRATION_REFUSED.remedy}"
    raise Stop(outcomes.MIGRATION_REFUSED(message, host.name, remedy=remedy))


def _migrate(run: Run, host: LiveHost, server: Server, to: LiveHost, seconds: float) -> bool:
    """False if Nova refused the destination before anything had moved."""
    nova = run.site.nova
    earlier = nova.last_migration(server.id)
    run.before_change()
    # If the answer is lost, the request is not sent again: its record shows whether it arrived.
    with suppress(Unanswered):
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
            return _NOT_BEGUN
        return f"it is {record.status}" if now.task or record.status not in _ENDED else None

    if run.wait(lambda: _NOT_BEGUN if under_way() == _NOT_BEGUN else None, min(seconds, 60)):
        raise CloudError(f"Nova has no record of the request to migrate {server}")
    if state := run.wait(under_way, seconds):
        message = f"the migration of {server} has not ended in {seconds:g} s: {state}"
        raise Stop(outcomes.MIGRATION_SLOW(message, host.name))
    record, now = look()
    if now is None:
        return True
    if record and now.status != "ERROR":
        if record.status == "completed" and now.host == to.service_name:
            run.moves.append(GuestMove(server.id, server.name, host.name, to.name))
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
    return outcomes.MIGRATION_FAILED(message, host.name, remedy=f"{advice} {_events(server)}")


def _events(server: Server) -> str:
    return f"`openstack server event list {server.id}` leads to Nova's reason."
