"""The command line: `python -m lab.nodes --help`."""

import argparse
import os
import shlex
import sys
import time
from pathlib import Path

from lab import shell, tools
from lab.errors import LabError, exit_code
from lab.nodes.handle import TIERS, NodeLab, setup, stop_node_lab
from lab.tools.cache import say


def _parser() -> argparse.ArgumentParser:
    directory = argparse.ArgumentParser(add_help=False)
    directory.add_argument(
        "--dir",
        type=Path,
        default=os.environ.get("LAB_NODES_DIR") or tools.cache_directory() / "nodes",
        help="the lab's directory (default: %(default)s)",
    )
    tier = argparse.ArgumentParser(add_help=False)
    tier.add_argument("--tier", choices=TIERS, default="b", help="b: namespaces; c: machines")

    parser = argparse.ArgumentParser(
        prog="python -m lab.nodes", description="A lab with two real nodes. Needs root."
    )
    add = parser.add_subparsers(dest="command", required=True).add_parser
    add("setup", parents=[tier], help="build the image and install the tools into the cache")
    add("up", parents=[directory, tier], help="start a lab, unless it is running")
    add("down", parents=[directory], help="stop a lab, and remove its namespaces and cgroups")
    add("env", parents=[directory], help="print shell commands that point at a lab")
    reboot = add("reboot", parents=[directory], help="power a node of tier B off and on")
    reboot.add_argument("node")
    return parser


def _up(directory: Path, tier: str) -> None:
    try:
        lab = NodeLab.attach(directory)
    except LabError:
        if (directory / "tier").exists():
            stop_node_lab(directory)
        setup(tier)
        started = time.monotonic()
        lab = NodeLab.start(directory, tier)
        say(f"started in {time.monotonic() - started:.0f} s")
    if lab.tier != tier:
        raise LabError(f"A tier {lab.tier.upper()} lab is running in {lab.directory}.")
    say(f"tier {tier.upper()} is running; run `pulumi up` in {lab.project}")


def main() -> None:
    arguments = _parser().parse_args()
    match arguments.command:
        case "setup":
            setup(arguments.tier)
        case "up":
            _up(arguments.dir, arguments.tier)
        case "down":
            stop_node_lab(arguments.dir)
            say(f"nothing is running in {arguments.dir}")
        case "reboot":
            lab = NodeLab.attach(arguments.dir)
            lab.power_off(arguments.node)
            lab.power_on(arguments.node)
        case "env":
            lab = NodeLab.attach(arguments.dir)
            print(f"{shell.exports(lab)}export LAB_NODES_DIR={shlex.quote(str(lab.directory))}")


if __name__ == "__main__":
    sys.exit(exit_code(main))
