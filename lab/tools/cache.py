"""The cache outside the checkout, whose entries are either complete or made again."""

import fcntl
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from lab.errors import LabError, log_tail

_COMPLETE = ".complete"
_PROGRESS_SECONDS = 30


def cache_directory() -> Path:
    if chosen := os.environ.get("NOVAPOOL_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "novapool"


def require_linux() -> None:
    if platform.system() != "Linux":
        raise LabError("The lab needs Linux. Run it in a Linux virtual machine or under WSL 2.")


def say(message: str) -> None:
    print(f"lab: {message}", file=sys.stderr, flush=True)


def digest(*contents: str | Path) -> str:
    """A short key for an entry that is made from these texts and files."""
    parts = (part.read_bytes() if isinstance(part, Path) else part.encode() for part in contents)
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:10]


def cached(key: str, doing: str, install: Callable[[Path], None]) -> Path:
    """The entry's directory, after `install` has filled it once.

    Virtual and conda environments hold their own path, so an entry cannot be built elsewhere
    and renamed. A marker, written last, tells a finished entry from an interrupted one.
    """
    entry = cache_directory() / key
    if (entry / _COMPLETE).exists():
        return entry
    entry.parent.mkdir(parents=True, exist_ok=True)
    with entry.with_name(f"{key}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"waiting for another process that is {doing}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not (entry / _COMPLETE).exists():
            say(doing)
            started = time.monotonic()
            shutil.rmtree(entry, ignore_errors=True)
            _log_of(entry).unlink(missing_ok=True)
            install(entry)
            (entry / _COMPLETE).touch()
            say(f"{key} is ready after {time.monotonic() - started:.0f} s")
    return entry


def run(
    entry: Path,
    command: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    environment: Mapping[str, str] | None = None,
    minutes: float = 60,
) -> None:
    """Run one step of an entry's installation into its log, with a sign of life now and then."""
    log, shown = _log_of(entry), shlex.join(map(str, command))
    started = time.monotonic()
    with log.open("ab") as output:
        child = subprocess.Popen(
            command,
            cwd=cwd,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        while child.poll() is None:
            try:
                child.wait(_PROGRESS_SECONDS)
            except subprocess.TimeoutExpired:
                elapsed = time.monotonic() - started
                if elapsed > minutes * 60:
                    raise LabError(f"`{shown}` took over {minutes} min. {log_tail(log)}") from None
                last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
                say(f"  {entry.name}, {elapsed:.0f} s: {last_line[:70] or 'working'}")
    finally:
        child.kill()
        child.wait()
    if child.returncode:
        raise LabError(f"`{shown}` failed. {log_tail(log)}")


def _log_of(entry: Path) -> Path:
    return entry.with_name(f"{entry.name}.log")
