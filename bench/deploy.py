"""Times `pulumi preview` and `up` on a lab of its own, and exits with 1 if a target is missed."""

import argparse
import json
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from bench.site import Program, Site
from bench.targets import Target, report
from lab import Lab
from lab.tools.cache import say

Seconds = Mapping[tuple[int, str, Program], float]

MOST_TIMES_FLOOR = 1.25
_PROGRAMS: tuple[Program, ...] = ("novapool", "floor")
_COMMANDS = {"preview": ("preview",), "up": ("up", "--yes", "--skip-preview")}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.deploy", description=__doc__)
    parser.add_argument("--runs", type=int, default=2, help="take the best of so many runs")
    parser.add_argument("--hosts", type=int, nargs="+", default=[100, 1000])
    options = parser.parse_args()
    sizes = sorted(options.hosts)
    seconds: dict[tuple[int, str, Program], float] = {}
    strays: dict[int, int] = {}
    with tempfile.TemporaryDirectory(prefix="novapool-bench-") as scratch:
        lab = Lab.start(Path(scratch, "lab"))
        try:
            site = Site(lab, Path(scratch), sizes[-1])
            for hosts in sizes:
                times, strays[hosts] = measure(site, hosts, options.runs)
                seconds |= times
        finally:
            lab.stop()
    print("hosts  command  novapool s  floor s")
    for hosts, command in ((each, command) for each in sizes for command in _COMMANDS):
        ours, floor = (seconds[hosts, command, program] for program in _PROGRAMS)
        print(f"{hosts:5,}  {command:8}{ours:11.1f}{floor:9.1f}")
    return report(targets(seconds, strays, sizes))


def measure(site: Site, hosts: int, runs: int) -> tuple[Seconds, int]:
    """Each command adds one host to `hosts`. Also counts the resources that it should not touch."""
    say(f"deploying {hosts:,} hosts")
    site.declare(hosts)
    site.deploy("novapool")
    before = site.resources()
    site.declare(hosts + 1)
    changes = site.changes("novapool")
    site.deploy("novapool")
    after = site.resources()
    host = site.host(hosts)
    own = {
        each["urn"].rpartition("::")[2]
        for each in after
        if json.dumps(host) in json.dumps(each.get("inputs", {}))
    }
    say(f"adding {host}: {', '.join(f'{operation} {name}' for operation, name in changes)}")

    times: dict[tuple[int, str, Program], list[float]] = defaultdict(list)
    for run in range(runs):
        for program in _PROGRAMS:
            # The state holds where in the program each resource was made, and the engine saves it
            # whole for each one that has moved. So a program starts from a state of its own.
            site.declare(hosts)
            site.give_floor(before)
            site.deploy(program)
            site.declare(hosts + 1)
            site.give_floor(after)
            if not run and site.changes(program) != changes:
                raise RuntimeError(f"{program} would do otherwise: {site.changes(program)}")
            for name, command in _COMMANDS.items():
                times[hosts, name, program].append(took := site.seconds(program, *command))
                say(f"  {program}, {name}: {took:.1f} s")
    strays = sum(name not in own for _, name in changes)
    return {key: min(each) for key, each in times.items()}, strays


def targets(seconds: Seconds, strays: Mapping[int, int], sizes: Sequence[int]) -> Iterator[Target]:
    for hosts in sizes:
        for command in _COMMANDS:
            ours, floor = (seconds[hosts, command, program] for program in _PROGRAMS)
            yield f"{command} at {hosts:,} hosts, times the floor", ours / floor, MOST_TIMES_FLOOR
        yield f"other hosts' resources that one more touches, at {hosts:,}", strays[hosts], 0
    small, large = (seconds[hosts, "preview", "novapool"] for hosts in (sizes[0], sizes[-1]))
    yield f"preview, {sizes[-1]:,} over {sizes[0]:,} hosts", large / small, sizes[-1] / sizes[0]


if __name__ == "__main__":
    sys.exit(main())
