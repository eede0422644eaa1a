"""Times and counts the dry run of `novapool maintain`, and exits with 1 if a target is missed."""

import json
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import get_args

from bench.measure import Command, best_of
from bench.nights import Load, write_night
from bench.targets import Target, report

FEW, MANY = 300, 3_000
RUNS = 3


def dry_run(fleet: Path) -> Command:
    words = [sys.executable, "-m", "novapool", "maintain", fleet, "--all", "--per-zone=10%"]
    words += ["--snapshot", fleet.with_name("snapshot.json"), "--dry-run", "--json"]
    return Command(words, output=fleet.with_name("schedule.json"))


def counts(folder: Path) -> tuple[int, int, int]:
    """Guests, moves and waves. A schedule that leaves a host out does not count."""
    saved, found = (
        json.loads((folder / f"{n}.json").read_text()) for n in ("snapshot", "schedule")
    )
    waves = found["waves"]
    if sorted(host for wave in waves for host in wave["hosts"]) != sorted(saved["hosts"]):
        raise ValueError(f"the schedule in {folder.name} does not take each host once")
    return len(saved["servers"]), sum(len(wave["moves"]) for wave in waves), len(waves)


def measure(scratch: Path) -> Iterator[Target]:
    loads: tuple[Load, ...] = get_args(Load)
    folders = {(load, n): scratch / f"{load}-{n}" for load in loads for n in (FEW, MANY)}
    # A child's peak memory starts at its parent's, so this process must not hold the fleets.
    with ProcessPoolExecutor(1) as writer:
        commands = {
            (load, hosts): dry_run(writer.submit(write_night, folder, hosts, load).result())
            for (load, hosts), folder in folders.items()
        }
    costs = best_of(commands, RUNS, scratch / "bytecode")
    print("load    hosts   guests    moves  waves   CPU s  peak MB")
    for (load, hosts), cost in costs.items():
        guests, moves, waves = counts(folders[load, hosts])
        times = f"{cost.cpu:8.2f}{cost.megabytes:9.0f}"
        print(f"{load:7}{hosts:6,}{guests:9,}{moves:9,}{waves:7}{times}")
        yield f"{load}, {hosts:,} hosts, moves a guest", moves / guests, 1.15
        yield f"{load}, {hosts:,} hosts, waves", waves, 14
        if hosts == MANY:
            yield f"{load}, {MANY:,} over {FEW} hosts", cost.cpu / costs[load, FEW].cpu, 15
            yield f"{load}, {MANY:,} hosts, peak MB", cost.megabytes, 500


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        return report(list(measure(Path(scratch))))


if __name__ == "__main__":
    sys.exit(main())
