"""Takes a set of hosts out of service: by a drain while they live, by an evacuation once dead."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from novapool.base.data import grouped
from novapool.base.words import name_some
from novapool.cloud.connections import CloudError
from novapool.operations import services
from novapool.operations.campaign import Campaign
from novapool.operations.drain import Drainer
from novapool.operations.migrate import events, migrate
from novapool.operations.run import Run, Stop
from novapool.rules import drain as drain_rules
from novapool.rules import outcomes
from novapool.rules.catalogue import judge
from novapool.rules.drain import Planned
from novapool.rules.model import errors_in
from novapool.schedule import scheduler
from novapool.schedule.model import Move, Request
from novapool.snapshot import DRAINED, EVACUATED, MARKS, LiveHost

_EVACUATIONS_AT_ONCE, _ROUNDS = 4, 3


class Drain(Campaign):
    """One wave, whose hosts stay disabled."""

    def __init__(self, drainer: Drainer, hosts: Collection[str]) -> None:
        super().__init__(drainer)
        self.wanted = set(hosts)

    def carry_out(self) -> None:
        """Refuses before it changes anything if it sees that it could not finish."""
        hosts = self._site.hosts()
        planned = self.drainer.plan(Request(self.wanted), scheduler.together)
        if errors_in(findings := self.drainer.findings(planned)):
            raise Stop(*findings)
        self._play(hosts)

    def _next_wave(self, hosts: Mapping[str, LiveHost]) -> tuple[Sequence[str], int]:
        wave = self.drainer.next_wave(Request(self.wanted.difference(self.done)))
        return wave.hosts if wave else (), 1

    def _begin(self, wave: Sequence[LiveHost]) -> None:
        self.drainer.take_out(wave, DRAINED)

    def _work_on(self, host: LiveHost) -> bool:
        self.drainer.empty(host, DRAINED)
        return True


def undo(run: Run, names: Iterable[str]) -> None:
    hosts = run.site.hosts()
    for host in (hosts[name] for name in names):
        if host.service and not host.service.enabled and not host.mark:
            reason = host.service.reason or "no reason"
            message = f"novapool did not disable it, so it stays so ({reason})"
            remedy = f"`openstack compute service set --enable {host.service_name} nova-compute`"
            run.report(outcomes.DISABLED_BY_OTHERS(message, host.name, remedy=remedy))
        elif not run.dry:
            services.put_back(run, host, *MARKS)


class Evacuation:
    """Of hosts that the operator has fenced. One server's failure stops no other."""

    def __init__(self, run: Run, request: Request, seconds: float) -> None:
        self._run, self._request, self._seconds = run, request, seconds
        self._refused: set[tuple[str, str]] = set()
        self._failed: set[str] = set()
        self.planned: Planned | None = None

    def carry_out(self) -> None:
        run, site, names = self._run, self._run.site, self._request.hosts
        for _ in range(_ROUNDS):
            occupancy, tried = site.occupancy(names, always_room=True), len(self._refused)
            refuse_living([site.known_hosts[name] for name in names])
            request = replace(self._request, refused=set(self._refused))
            schedule = scheduler.evacuation(site.plan, occupancy, request)
            planned = self.planned = Planned(site.plan, occupancy, request, schedule)
            if unread := errors_in(drain_rules.network_unread(planned)):
                raise Stop(*unread)
            for name in names:
                services.take_out(run, site.known_hosts[name], EVACUATED)
            with ThreadPoolExecutor(_EVACUATIONS_AT_ONCE) as pool:
                list(pool.map(self._rebuild, schedule.moves))
            if len(self._refused) == tried:
                break
        run.report(*judge("drain", planned))
        settled = {server for server, *_ in (*schedule.stuck, *run.moves)} | self._failed
        for server, hosts in sorted(grouped(sorted(self._refused)).items()):
            if server not in settled and server in occupancy.servers:
                message = f"Nova refused {name_some(hosts)} for {occupancy.called(server)}"
                remedy = f"{events(server)} `--to` names other hosts."
                run.report(outcomes.MIGRATION_REFUSED(message, *names, remedy=remedy))
        if errors_in(run.findings):
            run.failed.set()

    def _rebuild(self, move: Move) -> None:
        run, hosts = self._run, self._run.site.known_hosts
        source, to = hosts[move.source], hosts[move.destination]
        try:
            server = run.site.nova.server(move.server)
            if server and server.host == source.service_name and server.id not in self._failed:
                run.say(f"{source.name}: evacuating {server} to {to.name}")
                if migrate(run, source, server, to, self._seconds, cold=True) == "refused":
                    run.say(f"{source.name}: Nova refused {to.name} for {server}")
                    self._refused.add((move.server, move.destination))
        except Stop as stop:
            self._failed.add(move.server)
            run.report(*stop.findings)
        except CloudError as error:
            self._failed.add(move.server)
            run.report(outcomes.API_FAILED(str(error), source.name))


def refuse_living(hosts: Collection[LiveHost]) -> None:
    """A second copy of a running guest would damage the disks that the two share."""
    for host in hosts:
        signs = {"its Node is Ready": host.node.ready}
        signs["Nova takes its nova-compute to be up"] = bool(host.service and host.service.up)
        if alive := [sign for sign, shows in signs.items() if shows]:
            raise Stop(outcomes.HOST_ALIVE(f"it is not down: {' and '.join(alive)}", host.name))
