"""Empties a host by live migration."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from novapool.base.words import name_some
from novapool.cloud.network_agents import UNREAD
from novapool.cloud.nova_admin import DRAINED, NO_AGENT, ROLLING, Server
from novapool.operations import services
from novapool.operations.domains import Domain
from novapool.operations.migrate import move
from novapool.operations.routes import Route, routes, unfit, untrusted
from novapool.operations.run import Move, Run, Stop, error, warning
from novapool.operations.site import LiveHost
from novapool.plan import Finding
from novapool.plan.findings import errors_in

_MOVABLE = ("ACTIVE", "PAUSED")
_SCHEDULING_SECONDS = 120
NO_EXEC = "If the pods cannot be entered, `--no-exec` goes by the fleet's files."


@dataclass(frozen=True)
class Rules:
    seconds: float = 3600
    """For one migration, or for a server's other task."""
    accepted: Collection[str] = ()
    only_to: Collection[str] = ()
    leave_stopped: bool = False


@dataclass
class Evacuation:
    routes: list[Route] = field(default_factory=list)
    busy: list[Server] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def moves(self, source: str) -> list[Move]:
        """As they would be if the scheduler agreed with every first choice."""
        firsts = ((each.server, next(iter(each.destinations))) for each in self.routes)
        return [Move(server.id, server.name, source, to) for server, to in firsts]


@dataclass
class Drainer:
    run: Run
    rules: Rules

    def plan(
        self,
        host: LiveHost,
        hosts: Mapping[str, LiveHost],
        free: dict[str, int],
        leaving: Collection[str] = (),
    ) -> Evacuation:
        """Changes nothing. `leaving` are hosts that are emptied at the same time."""
        site, result = self.run.site, Evacuation()
        servers = site.servers([host])[host.name]
        result.busy = [each for each in servers if each.task]
        settled = [each for each in servers if not each.task]
        if _is_dead(host) and (servers or (host.service and not host.service.id)):
            message = "its Node or its nova-compute is down, so no guest can live-migrate"
            remedy = "Bring it back, or fence it and use `openstack server evacuate`."
            result.findings.append(error("host-down", message, host.name, remedy=remedy))
            return result

        read, unread = site.domains([] if _is_dead(host) else [host])
        domains = read.get(host.name, {})
        running = [each for each in settled if each.running or each.id in domains]
        stopped = [str(each) for each in settled if each not in running]
        result.findings += self._stopped(host, stopped + site.nova.unconfirmed(host.service_name))
        result.findings += _immovable(host, running)
        if strays := sorted(domains.keys() - {each.id for each in servers}):
            message = f"libvirt runs guests that Nova does not place here: {name_some(strays)}"
            result.findings.append(warning("guest-unlisted", message, host.name))

        guests = {each: domains.get(each.id) for each in running if each.status in _MOVABLE}
        if site.limits and (lacking := [str(each) for each in guests if not guests[each]]):
            why = unread.get(host.name, f"libvirt does not run {name_some(lacking)}")
            result.findings.append(_unread(host, why))
        elif guests:
            self._route(result, host, guests, [hosts[n] for n in hosts if n not in leaving], free)
        return result

    def empty(self, host: LiveHost, mark: str) -> None:
        """Returns once no guest runs there or is on its way. Raises Stop."""
        run, site = self.run, self.run.site
        services.take_out(run, host, mark)
        # The scheduler may have chosen this host already, some time before a record says so.
        if undecided := site.nova.undecided():
            run.wait(
                lambda: "undecided" if undecided & site.nova.undecided() else None,
                _SCHEDULING_SECONDS,
            )
        while True:
            hosts = site.hosts()
            host = hosts.get(host.name) or site.again(host)
            # Asked first, or a guest could arrive between the list of servers and the question.
            quiet = not self.activity(host)
            evacuation = self.plan(host, hosts, site.free_memory())
            if errors_in(evacuation.findings):
                raise Stop(*evacuation.findings)
            for route in evacuation.routes:
                move(run, host, route, hosts, self.rules.seconds)
            if activity := self.activity(host):
                run.say(f"{host.name}: waiting, because {activity}")
                if activity := run.wait(partial(self.activity, host), self.rules.seconds):
                    message = f"after {self.rules.seconds:g} s, {activity}"
                    remedy = "`openstack server set --state` clears a task that is stuck."
                    raise Stop(error("host-busy", message, host.name, remedy=remedy))
            elif quiet and not (evacuation.routes or evacuation.busy):
                run.report(*evacuation.findings)
                return
            services.take_out(run, host, mark)

    def activity(self, host: LiveHost) -> str | None:
        """What a restart of the host's pods would break just now."""
        nova = self.run.site.nova
        if moving := nova.migrating(host.service_name).get(host.service_name):
            return f"a migration is in flight ({name_some(sorted(moving), 3)})"
        for server in self.run.site.servers([host])[host.name]:
            if server.task:
                return f"the server {server} is busy ({server.task})"
        return None

    def _stopped(self, host: LiveHost, servers: Sequence[str]) -> Iterator[Finding]:
        if not servers:
            return
        message = f"servers that do not run here keep their disks here: {name_some(servers)}"
        if self.rules.leave_stopped:
            yield warning("servers-stay", message, host.name)
        else:
            remedy = (
                "Move them with `openstack server migrate` and confirm it, or delete them; or "
                "pass `--leave-stopped`."
            )
            yield error("servers-stay", message, host.name, remedy=remedy)

    def _route(
        self,
        result: Evacuation,
        host: LiveHost,
        guests: Mapping[Server, Domain | None],
        others: Sequence[LiveHost],
        free: dict[str, int],
    ) -> None:
        only = self.rules.only_to
        others = [
            each
            for each in others
            if each.name != host.name and (each.name in only if only else each.zone == host.zone)
        ]
        site, agents = self.run.site, self.run.site.agents()
        for unknown in agents.unread_finding():
            if UNREAD not in self.rules.accepted:
                remedy = f"{unknown.remedy} `--accept {UNREAD}` goes on without it."
                result.findings.append(error(UNREAD, unknown.message, host.name, remedy=remedy))
                return
            result.findings.append(unknown)
        ruled_out = {
            each.name: str(why)
            for each in others
            if (
                why := unfit(each, free)
                or agents.fault_in(site.plan, each.pool, each.service_name)
                or untrusted(host, each)
            )
        }
        fit = [each for each in others if each.name not in ruled_out]
        profiles, unread = site.profiles([host, *fit])
        if host.name in unread:
            result.findings.append(_unread(host, unread[host.name]))
            return
        ruled_out |= {name: f"Its libvirt was not read: {why}." for name, why in unread.items()}
        fit = [each for each in fit if each.name in profiles]
        stuck = defaultdict(list)
        for route in routes(host, guests, fit, profiles, free, ruled_out, self.rules.accepted):
            if route.destinations:
                result.routes.append(route)
            else:
                stuck[route.why_not].append(str(route.server))
        for why, servers in stuck.items():
            message = f"no host is clear for {name_some(servers)}{why}"
            remedy = "Make a host fit for them, or stop or cold-migrate them."
            result.findings.append(error("no-destination", message, host.name, remedy=remedy))


def drain(drainer: Drainer, host: LiveHost) -> None:
    """Refuses before it changes anything if it sees that it could not finish."""
    run, site = drainer.run, drainer.run.site
    evacuation = drainer.plan(site.again(host), site.hosts(), site.free_memory())
    if errors_in(evacuation.findings):
        raise Stop(*evacuation.findings)
    if run.dry:
        run.moves += evacuation.moves(host.name)
        run.report(*evacuation.findings)
        if busy := [str(each) for each in evacuation.busy]:
            message = f"busy servers are judged once their tasks have ended: {name_some(busy)}"
            run.report(warning("host-busy", message, host.name))
        return
    drainer.empty(host, DRAINED)
    if any(each.rule == "guest-unlisted" for each in run.findings):
        message = "guests still run here, and Nova cannot move them"
        remedy = "After a failed migration such a guest can be the only copy. See `virsh list`."
        raise Stop(error("host-not-empty", message, host.name, remedy=remedy))


def undo(run: Run, host: LiveHost) -> None:
    host = run.site.again(host)
    if host.service and not host.service.enabled and not services.mark_of(host):
        message = (
            f"novapool did not disable it, so it stays so ({host.service.reason or 'no reason'})"
        )
        remedy = f"`openstack compute service set --enable {host.service_name} nova-compute`"
        run.report(warning("disabled-by-others", message, host.name, remedy=remedy))
    elif not run.dry:
        services.put_back(run, host, DRAINED, ROLLING, NO_AGENT)


def _is_dead(host: LiveHost) -> bool:
    return not host.node.ready or bool(host.service and not host.service.up)


def _immovable(host: LiveHost, running: Sequence[Server]) -> Iterator[Finding]:
    for status in sorted({each.status for each in running}.difference(_MOVABLE)):
        servers = name_some(str(each) for each in running if each.status == status)
        message = f"Nova live-migrates no server that is {status}, and these are running: {servers}"
        remedy = "Confirm the resize or end the rescue; or stop them."
        if status == "ERROR":
            remedy = (
                "A failed migration leaves them so. For those that `virsh list` shows on this "
                "host, `openstack server set --state active` clears it."
            )
        yield error("server-immovable", message, host.name, remedy=remedy)


def _unread(host: LiveHost, why: str) -> Finding:
    message = f"the CPUs that the guests carry are not known: {why}"
    return error("host-unread", message, host.name, remedy=NO_EXEC)
