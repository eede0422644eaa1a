"""Prints the benchmark's table, and exits with 1 if a target is missed."""

import argparse
import sys
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench.fleets import Shape, write_fleet
from bench.measure import Cost, best_of
from bench.targets import Target, report

Fleet = tuple[Shape, int]
Costs = Mapping[tuple[Fleet, str], Cost]

STANDARD: Fleet = ("racks", 5_000)
LARGE: Fleet = ("racks", 50_000)
AWKWARD: tuple[Fleet, ...] = (("crossed", 5_000), ("own-files", 5_000))
COMMANDS = ("check", "render")
MOST_TIMES_FLOOR = 2.5
MOST_MEGABYTES = 250
MOST_GROWTH = 11


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="take the best of so many runs")
    # The first run also compiles the modules.
    runs = max(2, parser.parse_args().runs)
    commands: dict[tuple[Fleet, str], list[str]] = {}
    # A child's peak memory starts at its parent's, so this process must not hold the fleets.
    with tempfile.TemporaryDirectory() as scratch:
        with ProcessPoolExecutor(1) as writer:
            for shape, hosts in (STANDARD, LARGE, *AWKWARD):
                fleet, folder = (shape, hosts), Path(scratch, f"{shape}-{hosts}")
                file = writer.submit(write_fleet, folder, hosts, shape).result()
                if fleet != LARGE:
                    floor = Path(__file__).with_name("floor.py")
                    commands[fleet, "floor"] = [sys.executable, str(floor), str(folder)]
                for name in COMMANDS:
                    commands[fleet, name] = [sys.executable, "-m", "novapool", name, str(file)]
        costs = best_of(commands, runs, Path(scratch, "bytecode"))
    _print_table(costs)
    return report(targets(costs))


def targets(costs: Costs) -> Iterator[Target]:
    """CPU time is judged: other load disturbs it least."""
    for name in COMMANDS:
        ours = costs[STANDARD, name]
        yield f"{name}, times the floor", ours.cpu / costs[STANDARD, "floor"].cpu, MOST_TIMES_FLOOR
        yield f"{name}, peak MB", ours.megabytes, MOST_MEGABYTES
        yield f"{name}, 50,000 over 5,000 hosts", costs[LARGE, name].cpu / ours.cpu, MOST_GROWTH


def _print_table(costs: Costs) -> None:
    print("fleet       hosts  process  CPU s  wall s  peak MB  times the floor (CPU, wall)")
    for (fleet, name), cost in costs.items():
        floor = costs.get((fleet, "floor")) if name != "floor" else None
        ratios = f"{cost.cpu / floor.cpu:6.2f}{cost.wall / floor.wall:6.2f}" if floor else ""
        times = f"{cost.cpu:6.2f}{cost.wall:8.2f}{cost.megabytes:9.0f}"
        print(f"{fleet[0]:10}{fleet[1]:7,}  {name:8}{times}{ratios}")


if __name__ == "__main__":
    sys.exit(main())
