"""What all work on hosts shares: the lock, the record, and the way to stop."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from novapool.cloud.connections import CloudError
from novapool.cloud.site import Site
from novapool.cloud.waits import pauses
from novapool.operations.lock import Lock, Locked
from novapool.rules import outcomes, status
from novapool.rules.model import Finding
from novapool.schedule.model import GuestMove


class Stop(Exception):
    """Ends the work on a host. Without findings, because something else has failed."""

    def __init__(self, *findings: Finding) -> None:
        self.findings = findings


@dataclass
class Run:
    site: Site
    say: Callable[[str], None]
    dry: bool = False
    findings: list[Finding] = field(default_factory=list)
    moves: list[GuestMove] = field(default_factory=list)
    failed: threading.Event = field(default_factory=threading.Event)
    interrupted: threading.Event = field(default_factory=threading.Event)
    lock: Lock | None = None
    """One that the caller holds."""

    def __post_init__(self) -> None:
        self._lock = self.lock or Lock.of(self.site.cluster, self.site.plan.fleet)

    def under_lock(self, doing: str, work: Callable[[], object]) -> None:
        """Whatever stops the work becomes a finding."""
        try:
            if not self.dry:
                self._lock.acquire(doing, self.say)
        except Locked as held:
            self.report(status.locked.rule(f"nothing was changed, because {held}"))
            self.failed.set()
            return
        try:
            with self.recording():
                work()
        except KeyboardInterrupt:
            self.interrupted.set()
            message = "interrupted; a migration or a pod that had started goes on by itself"
            self.report(outcomes.INTERRUPTED(message))
        finally:
            if not self.dry:
                self._lock.release()

    @contextmanager
    def recording(self, *hosts: str) -> Iterator[None]:
        try:
            yield
            return
        except Stop as stop:
            self.report(*stop.findings)
        except Locked as lost:
            self.report(status.locked.rule(str(lost)))
        except CloudError as fault:
            self.report(outcomes.API_FAILED(str(fault), *hosts))
        self.failed.set()

    def report(self, *findings: Finding) -> None:
        self.findings += [found for found in findings if found not in self.findings]

    def before_change(self, *, undoes: bool = False) -> None:
        """After a failure anywhere, only changes that put a host back in service are made."""
        if self.interrupted.is_set() or (self.failed.is_set() and not undoes):
            raise Stop
        self._lock.confirm()

    def wait(self, obstacle: Callable[[], str | None], seconds: float) -> str | None:
        """Until there is no obstacle; else the last one. An API that is away is an obstacle."""
        deadline, pause = time.monotonic() + seconds, pauses(0.2, 5)
        while True:
            try:
                found = obstacle()
            except CloudError as fault:
                found = str(fault)
            if not found or time.monotonic() >= deadline:
                return found
            if self.interrupted.wait(next(pause)):
                raise Stop


class ContradictionError(Exception):
    """Two arguments name the same host in ways that cannot both hold."""
