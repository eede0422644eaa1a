"""What the commands share: their common arguments, exit codes and ways of printing."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer import Argument, Option

from novapool.base.words import inert, printable
from novapool.report.text import Command

EXIT_FINDINGS, EXIT_INPUT, EXIT_INTERRUPTED = 1, 2, 130

FleetArgument = Annotated[
    Path, Argument(metavar="FLEET", help="The fleet file: YAML, or Python that defines `fleet`.")
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON instead of text.")]
StackArgument = Annotated[str, Argument(help="A stack of the project in this folder.")]


def refuse_input(problems: Iterable[object]) -> NoReturn:
    """Say why the input cannot be used, and exit."""
    print_lines((f"error: {printable(str(problem))}" for problem in problems), stderr=True)
    raise typer.Exit(EXIT_INPUT)


@contextmanager
def refusing(*errors: type[Exception]) -> Iterator[None]:
    """Ends the command with a message on these errors, or with one for each of their `problems`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except errors as error:
        refuse_input(getattr(error, "problems", [error]))


def say(line: str) -> None:
    """Progress, on standard error."""
    # One write, so that threads do not mix lines.
    sys.stderr.write(f"{inert(printable(line))}\n")
    sys.stderr.flush()


def fail_if(failed: object) -> None:
    if failed:
        raise typer.Exit(EXIT_FINDINGS)


def print_lines(lines: Iterable[str], *, stderr: bool = False) -> None:
    safe = (line if isinstance(line, Command) else inert(line) for line in lines)
    typer.echo("".join(f"{line}\n" for line in safe), nl=False, err=stderr)


def show(report: dict[str, Any] | Iterator[str]) -> None:
    """Prints data as JSON, and lines as text."""
    if isinstance(report, dict):
        # Only the compact form is encoded in C, which matters for thousands of hosts.
        text = json.dumps(report, indent=2 if sys.stdout.isatty() else None)
        print(text.replace("##[", r"##\u005b"))  # The same JSON, and no workflow command.
    else:
        print_lines(report)
