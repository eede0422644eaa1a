"""Detached processes, recorded on disk so that a later command can find and stop them."""

import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from lab.errors import LabError, log_tail
from lab.waiting import wait_until

START_SECONDS = 240

# Held for as long as they run, because a Popen that is dropped earlier warns.
_children: dict[int, subprocess.Popen[bytes]] = {}


class Processes:
    """The processes of the lab in one directory, by service name."""

    def __init__(self, directory: Path) -> None:
        self._records = directory / "pids"
        self._logs = directory / "logs"

    def start(
        self, name: str, command: Sequence[str | Path], cwd: Path, environment: Mapping[str, str]
    ) -> None:
        """Start the service unless it is running."""
        if self.running(name):
            return
        self._records.mkdir(exist_ok=True)
        self._logs.mkdir(exist_ok=True)
        with self.log(name).open("ab") as log:
            child = subprocess.Popen(
                command,
                cwd=cwd,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        _children[child.pid] = child
        (self._records / name).write_text(f"{child.pid} {_birth(child.pid)}")

    def wait(self, name: str, ready: Callable[[], object]) -> None:
        """Wait for a service to be ready, and give up at once if it exits."""

        def alive_and_ready() -> object:
            if not self.running(name):
                raise LabError(f"{name} has exited.")
            return ready()

        try:
            wait_until(alive_and_ready, name, START_SECONDS)
        except LabError as error:
            raise LabError(f"{error} {log_tail(self.log(name))}") from None

    def stop(self, name: str) -> None:
        # A graceful stop only costs time: etcd, the one process with data that is read again,
        # is never stopped while the lab lives.
        if (pid := self.pid(name)) is not None:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            wait_until(lambda: not self.running(name), f"{name} to exit", 30)
            if child := _children.pop(pid, None):
                child.wait()
        (self._records / name).unlink(missing_ok=True)

    def stop_all(self) -> None:
        for name in self.recorded():
            self.stop(name)

    def recorded(self) -> list[str]:
        return sorted(record.name for record in self._records.glob("*"))

    def running(self, name: str) -> bool:
        return self.pid(name) is not None

    def log(self, name: str) -> Path:
        return self._logs / f"{name}.log"

    def pid(self, name: str) -> int | None:
        """The recorded pid, if it still belongs to the process that was started."""
        try:
            pid, birth = (self._records / name).read_text().split()
        except (FileNotFoundError, ValueError):
            return None
        return int(pid) if _birth(int(pid)) == birth else None


def _birth(pid: int) -> str | None:
    """What tells a live process from any other that had or will have its pid."""
    try:
        stat = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    state, threads, started = stat[0], stat[17], stat[19]
    # The main thread is a zombie while the others still hold the sockets.
    if state in "ZX" and int(threads) <= 1:
        return None
    return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}/{started}"
