"""The command line: `python -m lab --help`."""

import argparse
import os
import sys
from pathlib import Path

from lab import commands, shell, tools
from lab.errors import exit_code
from lab.handle import Lab
from lab.tools.pulumi import ENGINES, default_engine


def _parser() -> argparse.ArgumentParser:
    directory = argparse.ArgumentParser(add_help=False)
    directory.add_argument(
        "--dir",
        type=Path,
        default=os.environ.get("LAB_DIR") or tools.cache_directory() / "demo",
        help="the lab's directory (default: %(default)s)",
    )
    engine = argparse.ArgumentParser(add_help=False)
    engine.add_argument("--engine", choices=ENGINES, default=default_engine())

    parser = argparse.ArgumentParser(
        prog="python -m lab", description="Real Pulumi, Kubernetes and Nova on loopback."
    )
    add = parser.add_subparsers(dest="command", required=True).add_parser
    add("setup", parents=[engine], help="install the tools into the cache")
    add("up", parents=[directory], help="start a lab, unless it is running")
    add("down", parents=[directory], help="stop a lab")
    add("env", parents=[directory, engine], help="print shell commands that point at a lab")
    add("demo", parents=[directory, engine], help="deploy the dev stack and show the result")
    add("practice", parents=[directory, engine], help="deploy a copy of prod, for the runbooks")
    return parser


def main() -> None:
    arguments = _parser().parse_args()
    match arguments.command:
        case "setup":
            commands.setup(arguments.engine)
        case "up":
            commands.up(arguments.dir)
        case "down":
            commands.down(arguments.dir)
        case "env":
            print(shell.exports(Lab.attach(arguments.dir), arguments.engine), end="")
        case "demo":
            from lab.demo import demo  # these two need novapool itself

            demo(arguments.dir, arguments.engine)
        case "practice":
            from lab.practice import practice

            practice(arguments.dir, arguments.engine)


if __name__ == "__main__":
    sys.exit(exit_code(main))
