"""Runs whole processes and records what they cost."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

K = TypeVar("K")


class Command(NamedTuple):
    words: Sequence[object]
    exit_code: int = 0
    output: Path = Path(os.devnull)


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float


def best_of(commands: Mapping[K, Command], runs: int, bytecode: Path) -> dict[K, Cost]:
    """The least time and the most memory of each command.

    The commands take turns, so that a busy spell of the machine falls on all of them. Compiled
    modules are kept in `bytecode`, so that later runs start as an installed program does.
    """
    environment = os.environ | {"PYTHONPYCACHEPREFIX": str(bytecode), "PYTHONDONTWRITEBYTECODE": ""}
    costs: dict[K, list[Cost]] = {key: [] for key in commands}
    for _ in range(runs):
        for key, command in commands.items():
            costs[key].append(_run(command, environment))
    return {
        key: Cost(
            min(cost.cpu for cost in each),
            min(cost.wall for cost in each),
            max(cost.megabytes for cost in each),
        )
        for key, each in costs.items()
    }


def _run(command: Command, environment: Mapping[str, str]) -> Cost:
    words, started = list(map(str, command.words)), time.perf_counter()
    with tempfile.TemporaryFile() as errors, command.output.open("wb") as output:
        process = subprocess.Popen(words, stdout=output, stderr=errors, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        # Python ends with 1 after a crash too.
        if b"Traceback" in (printed := errors.read()) or process.returncode != command.exit_code:
            sys.stderr.buffer.write(printed)
            raise subprocess.CalledProcessError(process.returncode, words)
    # Linux counts in KiB and macOS in bytes.
    size = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(usage.ru_utime + usage.ru_stime, wall, size / 1e6)
