"""Empties hosts by live migration, as the scheduler has planned it."""

import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial

from novapool.base.words import name_some
from novapool.operations import services
from novapool.operations.migrate import events, migrate
from novapool.operations.run import Run, Stop
from novapool.render.labels import NOVA_COMPUTE
from novapool.rules import outcomes
from novapool.rules.catalogue import judge
from novapool.rules.drain import Planned
from novapool.rules.model import Finding, errors_in
from novapool.schedule import scheduler
from novapool.schedule.forecast import migrations_at_once
from novapool.schedule.model import Allowed, GuestMove, Move, Request, Wave, guest_moves
from novapool.snapshot import LiveHost
from novapool.snapshot.occupancy import Occupancy

_SCHEDULING_SECONDS = 120
_MOST_REFUSALS = 8
"""Each leaves a failed action in the history that the server's owner sees."""


@dataclass
class Drainer:
    """It follows one schedule for as long as that holds, and says why when it plans again."""

    run: Run
    allowed: Allowed = field(default_factory=Allowed)
    seconds: float = 3600
    """For one migration, or for a server's other task."""
    skips_stuck: bool = False
    """Hosts with stuck guests are left out, where they would stop everything."""

    def __post_init__(self) -> None:
        self.ahead: list[Wave] = []
        self.planned: Planned | None = None
        self._request, self._is_fresh = Request(()), False
        self._origins: dict[str, str] = {}
        self._refused: set[tuple[str, str]] = set()
        self._under_way: dict[str, threading.Event] = {}
        self._moves: Sequence[Move] = ()
        self._turn = threading.Lock()

    def plan(
        self,
        request: Request,
        planner: scheduler.Planner = scheduler.in_waves,
        occupancy: Occupancy | None = None,
    ) -> Planned:
        """Changes nothing."""
        request = self._completed(request)
        planned = self.planned = self._schedule(request, planner, occupancy)
        self._request, self.ahead, self._is_fresh = request, list(planned.schedule.waves), True
        return planned

    def plan_again(self, request: Request, why: str) -> None:
        """Raises Stop."""
        self.run.say(f"planning again, because {why}")
        planned = self.plan(request)
        if errors := errors_in(findings := self.findings(planned)):
            raise Stop(*errors)
        self.run.report(*(findings if planned.schedule.blocked else ()))

    def findings(self, planned: Planned) -> list[Finding]:
        return judge("drain", replace(planned, skips_stuck=self.skips_stuck))

    def named(self, moves: Iterable[Move]) -> list[GuestMove]:
        return guest_moves(self.planned.occupancy, moves) if self.planned else []

    def _completed(self, request: Request) -> Request:
        known = {"origins": dict(self._origins), "refused": set(self._refused)}
        return replace(request, allowed=self.allowed, **known)  # type: ignore[arg-type]

    def _schedule(
        self, request: Request, planner: scheduler.Planner, occupancy: Occupancy | None = None
    ) -> Planned:
        site = self.run.site
        occupancy = occupancy or site.occupancy(request.hosts)
        return Planned(site.plan, occupancy, request, planner(site.plan, occupancy, request))

    def next_wave(self, request: Request) -> Wave | None:
        """`request` has the hosts that are left. Raises Stop."""
        if not request.hosts:
            return None
        if not (self._is_fresh or self.run.dry) and (why := self._outdated(request)):
            self.plan_again(request, why)
        self._is_fresh = False
        wave = self.ahead.pop(0) if self.ahead else None
        self._moves = wave.moves if wave else ()
        return wave

    def _outdated(self, request: Request) -> str | None:
        site = self.run.site
        if added := sorted(set(request.hosts).difference(self._request.hosts)):
            return f"{added[0]} is now to be emptied too"
        if not self.ahead:
            return None
        wave, request = self.ahead[0], self._completed(request)
        why = scheduler.outdated(site.plan, site.occupancy(wave.hosts), request, wave)
        return why and why.removesuffix(".")

    def take_out(self, hosts: Collection[LiveHost], mark: str) -> None:
        """All of a wave first, so that none is chosen for another's guests."""
        self._under_way = {host.name: threading.Event() for host in hosts}
        for host in hosts:
            self.run.before_change()
            services.take_out(self.run, host, mark)
        self.await_scheduler()

    def empty(self, host: LiveHost, mark: str) -> None:
        """Returns once no guest runs there or is on its way. Raises Stop."""
        try:
            if self.planned:
                self._make([m for m in self._moves if m.source == host.name], self.planned)
        finally:
            self._under_way[host.name].set()
        self.keep_empty(host, mark)

    def keep_empty(self, host: LiveHost, mark: str) -> None:
        """Someone may have enabled the host, or sent a guest there. Raises Stop."""
        run = self.run

        def obstacle() -> str | None:
            return self.activity(host) or self._task(host)

        while True:
            host = run.site.again(host)
            if host.service and host.service.enabled:
                services.take_out(run, host, mark)
                self.await_scheduler()
            # Asked first, or a guest could arrive between the list of servers and the question.
            quiet = not self.activity(host)
            if self._is_empty(host) and quiet and not self.activity(host):
                return
            if activity := obstacle():
                run.say(f"{host.name}: waiting, because {activity}")
                if activity := run.wait(obstacle, self.seconds):
                    message = f"after {self.seconds:g} s, {activity}"
                    raise Stop(outcomes.HOST_BUSY(message, host.name))

    def _is_empty(self, host: LiveHost) -> bool:
        """If it is not, this moves what is left."""
        later = {name for wave in self.ahead for name in wave.hosts}
        request = Request([host.name], later=later)
        planned = self._schedule(self._completed(request), scheduler.together)
        if not (planned.schedule.moves or planned.schedule.blocked):
            self.run.report(*judge("drain", planned))
            return not planned.schedule.busy
        # One host at a time, and after the planned moves, so that no room is counted twice.
        for moves_made in self._under_way.values():
            moves_made.wait()
        with self._turn:
            self.run.before_change()
            planned = self._schedule(self._completed(request), scheduler.together)
            left = {server for server, *_ in (*planned.schedule.moves, *planned.schedule.stuck)}
            self._stop_at_refusals(host, planned, left)
            if errors_in(findings := judge("drain", planned)):
                raise Stop(*findings)
            if left:
                names = name_some(map(planned.occupancy.called, sorted(left)), 3)
                self.run.say(f"{host.name}: planning again, because it still has {names}")
            self._make(planned.schedule.moves, planned)
        return False

    def _stop_at_refusals(self, host: LiveHost, planned: Planned, left: Collection[str]) -> None:
        stuck = {found.server for found in planned.schedule.stuck}
        for server in sorted(left):
            tried = sorted(to for refused, to in self._refused if refused == server)
            if len(tried) >= _MOST_REFUSALS or (tried and server in stuck):
                message = (
                    f"Nova's scheduler or its checks refused {', '.join(tried)} for "
                    f"{planned.occupancy.called(server)}, which runs on where it was"
                )
                remedy = f"{events(server)} {outcomes.MIGRATION_REFUSED.remedy}"
                raise Stop(outcomes.MIGRATION_REFUSED(message, host.name, remedy=remedy))

    def _make(self, moves: Sequence[Move], planned: Planned) -> None:
        """They are those of one host."""
        if not moves:
            return
        site = self.run.site
        hosts = site.known_hosts
        at_once = migrations_at_once(site.plan, hosts[moves[0].source].pool)
        with ThreadPoolExecutor(at_once) as pool:
            list(pool.map(partial(self._move, hosts, planned), moves))

    def _move(self, hosts: Mapping[str, LiveHost], planned: Planned, move: Move) -> None:
        run, source = self.run, hosts[move.source]
        with run.recording(source.name):
            server = run.site.nova.server(move.server)
            before = planned.occupancy.servers[move.server]
            # If its owner has done something to it, it is looked at afresh.
            is_idle = server and not server.task and server.status == before.status
            if not (server and is_idle and server.host == source.service_name):
                return
            run.before_change()
            run.say(f"{source.name}: migrating {server} to {move.destination}")
            ending = migrate(run, source, server, hosts[move.destination], self.seconds)
            if ending == "refused":
                run.say(f"{source.name}: Nova refused {move.destination} for {server}")
                self._refused.add((move.server, move.destination))
            elif ending == "moved":
                self._origins.setdefault(move.server, move.source)
                for note in planned.notes(move):
                    message = (
                        f"{note.kind}, from {move.source} to {move.destination}: {note.message}"
                    )
                    run.report(outcomes.MIGRATION_NOTE(message, move.source, move.destination))
        if run.failed.is_set():
            raise Stop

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
        return self._task(host) if works else None

    def _task(self, host: LiveHost) -> str | None:
        busy = (server for server in self.run.site.servers([host])[host.name] if server.task)
        return next((f"the server {server} is busy ({server.task})" for server in busy), None)
