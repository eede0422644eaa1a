"""The one way through a set of hosts, wave by wave, for `up` and for the commands."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from novapool.base.words import name_some
from novapool.cloud.connections import CloudError
from novapool.cloud.waits import time_left
from novapool.operations.drain import Drainer
from novapool.rules.model import Rule
from novapool.snapshot import LiveHost


class Campaign(ABC):
    """A subclass says which hosts go next, and what is done to each."""

    def __init__(self, drainer: Drainer) -> None:
        self.drainer, self.run, self._site = drainer, drainer.run, drainer.run.site
        self.waves: list[list[str]] = []
        self.done: list[str] = []
        self.skipped: dict[str, str] = {}
        self.wanted: set[str] = set()
        """Every selected host that has had something to do."""

    @abstractmethod
    def _next_wave(self, hosts: Mapping[str, LiveHost]) -> tuple[Sequence[str], int]:
        """Its hosts, and about how many waves are left with it. Raises Stop."""

    @abstractmethod
    def _begin(self, wave: Sequence[LiveHost]) -> None: ...

    @abstractmethod
    def _work_on(self, host: LiveHost) -> bool:
        """Whether the host is done. Raises Stop."""

    def _play(self, hosts: Mapping[str, LiveHost]) -> None:
        run, began = self.run, time.monotonic()
        while (ahead := self._next_wave(hosts))[0]:
            names, left = ahead
            each = (time.monotonic() - began) / len(self.waves) if self.waves else 0
            self.waves.append(list(names))
            if run.dry:
                self.done += names
                continue
            total = len(self.wanted.difference(self.skipped).union(names, self.done))
            so_far = (
                f"{len(self.done)} of {total} hosts are done{time_left(each * left) * (each > 0)}"
            )
            run.say(f"wave {len(self.waves)}: {name_some(names)} ({so_far})")
            self._do_wave([hosts[name] for name in names])
            if run.failed.is_set():
                return
            hosts = self._site.hosts()

    def _do_wave(self, wave: Sequence[LiveHost]) -> None:
        self._begin(wave)
        before = len(self.run.moves)
        with ThreadPoolExecutor(len(wave)) as pool:
            try:
                list(pool.map(self._do_host, wave))
            except BaseException:
                self.run.interrupted.set()
                raise
            finally:
                pool.shutdown()
                made = self.run.moves
                made[before:] = sorted(made[before:], key=lambda move: move.source)

    def _do_host(self, host: LiveHost) -> None:
        with self.run.recording(host.name):
            if self._work_on(host):
                self.done.append(host.name)
                self.skipped.pop(host.name, None)
                self.run.say(f"{host.name}: done")

    def name_disabled(self, report: Rule, remedy: str, *marks: str) -> None:
        """Where hosts are left to do, says which of them stay out of service."""
        run = self.run
        if not run.dry and self.waves and self.wanted.difference(self.done):
            with suppress(CloudError):
                if hosts := [name for name, h in self._site.hosts().items() if h.mark in marks]:
                    run.report(report("hosts stay disabled", *hosts, remedy=remedy))
