"""What a drain and a rollout share while they run: the lock, the record, and the way to stop."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from novapool.cloud.connections import CloudError
from novapool.operations.lock import Lock, Locked
from novapool.operations.site import Site
from novapool.plan import Finding, Severity


class Stop(Exception):
    """Ends the work on a host. Without findings, because something else has failed."""

    def __init__(self, *findings: Finding) -> None:
        self.findings = findings


def error(rule: str, message: str, *hosts: str, remedy: str = "") -> Finding:
    return Finding(rule, Severity.ERROR, message, hosts, remedy=remedy)


def warning(rule: str, message: str, *hosts: str, remedy: str = "") -> Finding:
    return Finding(rule, Severity.WARNING, message, hosts, remedy=remedy)


class Move(NamedTuple):
    server: str
    name: str
    source: str
    destination: str


@dataclass
class Run:
    site: Site
    say: Callable[[str], None]
    dry: bool = False
    findings: list[Finding] = field(default_factory=list)
    moves: list[Move] = field(default_factory=list)
    failed: threading.Event = field(default_factory=threading.Event)
    interrupted: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        self._lock = Lock(self.site.cluster, self.site.plan.fleet)

    @contextmanager
    def locked(self, doing: str) -> Iterator[None]:
        """Raises Locked. Whatever stops the work inside becomes a finding."""
        if not self.dry:
            self._lock.acquire(doing, self.say)
        try:
            with self.recording():
                yield
        except KeyboardInterrupt:
            self.interrupted.set()
            message = "interrupted; a migration or a pod that had started goes on by itself"
            self.report(error("interrupted", message, remedy="Run the command again to resume."))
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
            self.report(error("locked", str(lost)))
        except CloudError as fault:
            remedy = "Remove the cause, then run the command again."
            self.report(error("api-failed", str(fault), *hosts, remedy=remedy))
        self.failed.set()

    def report(self, *findings: Finding) -> None:
        self.findings += [each for each in findings if each not in self.findings]

    def before_change(self, *, undoes: bool = False) -> None:
        """After a failure anywhere, only changes that put a host back in service are made."""
        if self.interrupted.is_set() or (self.failed.is_set() and not undoes):
            raise Stop
        self._lock.confirm()

    def wait(self, obstacle: Callable[[], str | None], seconds: float) -> str | None:
        """Until there is no obstacle; else the last one. An API that is away is an obstacle."""
        deadline, pause = time.monotonic() + seconds, 0.3
        while True:
            try:
                found = obstacle()
            except CloudError as fault:
                found = str(fault)
            if not found or time.monotonic() >= deadline:
                return found
            if self.interrupted.wait(pause):
                raise Stop
            pause = min(pause * 1.3, 5)
