"""Prints the benchmark's table, and exits with 1 if a target is missed."""

import argparse
import sys
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench.fleets import Shape, write_fleet
from bench.measure import Command, Cost, best_of
from bench.targets import Target, report

Fleet = tuple[str, int]
Costs = Mapping[tuple[Fleet, str], Cost]

STANDARD: tuple[Shape, int] = ("racks", 5_000)
LARGE: tuple[Shape, int] = ("racks", 50_000)
AWKWARD: tuple[tuple[Shape, int], ...] = (("crossed", 5_000), ("own-files", 5_000))
COMMANDS = ("check", "render")
MOST_TIMES_FLOOR = 2.5
MOST_MEGABYTES = 250
MOST_GROWTH = 11

DIVERSE: dict[Fleet, bool] = {("diverse", 5_000): False, ("failing", 5_000): True}
"""Whether each has errors."""
DIVERSE_TIMES_FLOOR = {"check": 4, "render": 4, "impact": 10, "report": 10, "baseline": 10}
DIVERSE_MEGABYTES = 400
BOTH_FILES = "floor of 2"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="take the best of so many runs")
    # The first run also compiles the modules.
    runs = max(2, parser.parse_args().runs)
    commands: dict[tuple[Fleet, str], Command] = {}
    # A child's peak memory starts at its parent's, so this process must not hold the fleets.
    with tempfile.TemporaryDirectory() as scratch:
        with ProcessPoolExecutor(1) as writer:
            for shape, hosts in (STANDARD, LARGE, *AWKWARD):
                folder = Path(scratch, f"{shape}-{hosts}")
                file = writer.submit(write_fleet, folder, hosts, shape).result()
                if (shape, hosts) != LARGE:
                    commands[(shape, hosts), "floor"] = _floor(file, folder / "hosts.yaml")
                for name in COMMANDS:
                    commands[(shape, hosts), name] = _novapool(name, file)
            for fleet, errors in DIVERSE.items():
                folder = Path(scratch, fleet[0])
                files = writer.submit(_write_diverse, folder, fleet[1], errors).result()
                for name, command in diverse_commands(*files, errors=errors).items():
                    commands[fleet, name] = command
        costs = best_of(commands, runs, Path(scratch, "bytecode"))
    print_table(costs)
    return report(targets(costs))


def _write_diverse(folder: Path, hosts: int, errors: bool) -> tuple[Path, Path]:
    from bench.diverse import write_diverse  # It loads novapool, which only the writer may hold.

    return write_diverse(folder, hosts, errors=errors)


def diverse_commands(file: Path, changed: Path, *, errors: bool) -> dict[str, Command]:
    code = int(errors)
    return {
        "floor": _floor(file),
        "check": _novapool("check", file, exit_code=code),
        "render": _novapool("render", file, exit_code=code),
        "report": _novapool("report", file, "-o", file.with_name("report.html"), exit_code=code),
        "baseline": _novapool("baseline", "--fleet", file),
        BOTH_FILES: _floor(file, changed),
        "impact": _novapool("impact", file, changed, exit_code=code),
    }


def _floor(*files: Path) -> Command:
    return Command([sys.executable, Path(__file__).with_name("floor.py"), *files])


def _novapool(*words: object, exit_code: int = 0) -> Command:
    return Command([sys.executable, "-m", "novapool", *words], exit_code)


def targets(costs: Costs) -> Iterator[Target]:
    """CPU time is judged: other load disturbs it least."""
    for name in COMMANDS:
        ours = costs[STANDARD, name]
        yield f"{name}, times the floor", ours.cpu / costs[STANDARD, "floor"].cpu, MOST_TIMES_FLOOR
        yield f"{name}, peak MB", ours.megabytes, MOST_MEGABYTES
        yield f"{name}, 50,000 over 5,000 hosts", costs[LARGE, name].cpu / ours.cpu, MOST_GROWTH
    for fleet in DIVERSE:
        for name, most in DIVERSE_TIMES_FLOOR.items():
            ours, floor = costs[fleet, name], costs[fleet, _floor_of(name)]
            yield f"{fleet[0]} {name}, times the floor", ours.cpu / floor.cpu, most
            yield f"{fleet[0]} {name}, peak MB", ours.megabytes, DIVERSE_MEGABYTES


def _floor_of(name: str) -> str:
    return BOTH_FILES if name == "impact" else "floor"


def print_table(costs: Costs) -> None:
    print("fleet       hosts  process     CPU s  wall s  peak MB  times the floor (CPU, wall)")
    for (fleet, name), cost in costs.items():
        floor = None if name.startswith("floor") else costs.get((fleet, _floor_of(name)))
        ratios = f"{cost.cpu / floor.cpu:6.2f}{cost.wall / floor.wall:6.2f}" if floor else ""
        times = f"{cost.cpu:6.2f}{cost.wall:8.2f}{cost.megabytes:9.0f}"
        print(f"{fleet[0]:10}{fleet[1]:7,}  {name:11}{times}{ratios}")


if __name__ == "__main__":
    sys.exit(main())
