"""Times `pulumi preview` and `up` on labs of its own, and exits with 1 if a target is missed."""

import argparse
import json
import math
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.site import Program, Site
from bench.targets import Target, report
from lab import Lab
from lab.tools.cache import say

MOST_TIMES_FLOOR = 1.25
_PROGRAMS: tuple[Program, ...] = ("novapool", "floor")
_COMMANDS = {"preview": ("preview",), "up": ("up", "--yes", "--skip-preview")}


@dataclass
class Result:
    """Of adding one host to a fleet."""

    seconds: dict[tuple[str, Program], float] = field(default_factory=dict)
    summaries: set[tuple[str, str]] = field(default_factory=set)
    """Each command with Pulumi's count of its steps, which is the same for both programs."""
    strays: int = 0
    """The resources that change although they do not name the host."""


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.deploy", description=__doc__)
    parser.add_argument("--runs", type=int, default=1, help="take the best of so many runs")
    parser.add_argument("--hosts", type=int, nargs="+", default=[1000, 100])
    options = parser.parse_args()
    results = {}
    for hosts in options.hosts:
        with tempfile.TemporaryDirectory(prefix="novapool-bench-") as scratch:
            lab = Lab.start(Path(scratch, "lab"))
            try:
                results[hosts] = measure(Site(lab, Path(scratch), hosts + 1), hosts, options.runs)
            finally:
                lab.stop()
    print("hosts  command  novapool s  floor s")
    for hosts, command in ((each, command) for each in sorted(results) for command in _COMMANDS):
        ours, floor = (results[hosts].seconds[command, program] for program in _PROGRAMS)
        print(f"{hosts:5,}  {command:8}{ours:11.1f}{floor:9.1f}")
    return report(targets(results))


def measure(site: Site, hosts: int, runs: int) -> Result:
    say(f"deploying {hosts:,} hosts")
    site.establish(hosts)
    before = site.resources()
    site.declare(hosts + 1)
    host, changes = site.host(hosts), site.changes()
    say(f"adding {host}: {', '.join(f'{operation} {name}' for operation, name in changes)}")

    result = Result()
    after: list[dict[str, Any]] = []
    for program in _PROGRAMS * runs:
        if after:
            # A state that the other program wrote makes the engine several times slower.
            site.declare(hosts)
            site.give_floor(before)
            site.deploy(program)
            site.declare(hosts + 1)
            site.give_floor(after)
        for name, command in _COMMANDS.items():
            took, summary = site.timed(program, *command)
            say(f"  {program}, {name}: {took:.1f} s; {summary}")
            result.seconds[name, program] = min(took, result.seconds.get((name, program), math.inf))
            result.summaries.add((name, summary))
        after = after or site.resources()

    mention = json.dumps(host)
    own = {r["urn"].rpartition("::")[2] for r in after if mention in json.dumps(r.get("inputs"))}
    result.strays = sum(name not in own for _, name in changes)
    return result


def targets(results: Mapping[int, Result]) -> Iterator[Target]:
    for hosts, result in sorted(results.items()):
        at = f"at {hosts:,} hosts"
        for command in _COMMANDS:
            ours, floor = (result.seconds[command, program] for program in _PROGRAMS)
            yield f"{command} {at}, times the floor", ours / floor, MOST_TIMES_FLOOR
        yield (
            f"runs with other steps than the first {at}",
            len(result.summaries) - len(_COMMANDS),
            0,
        )
        yield f"other hosts' resources that one more touches {at}", result.strays, 0
    few, many = min(results), max(results)
    if few < many:
        small, large = (results[hosts].seconds["preview", "novapool"] for hosts in (few, many))
        yield f"preview, {many:,} over {few:,} hosts", large / small, many / few


if __name__ == "__main__":
    sys.exit(main())
