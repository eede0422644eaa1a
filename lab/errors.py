"""The lab's exceptions, and the log excerpt that goes into their messages."""

import sys
from collections.abc import Callable
from pathlib import Path


class LabError(Exception):
    """Something the lab could not do, with a message meant for a person."""


class LostServiceError(LabError):
    """A process of a lab that had started is gone, as after a crash or a reboot."""


def exit_code(command: Callable[[], None]) -> int:
    """Run a command, and print its LabError without a traceback."""
    try:
        command()
    except LabError as error:
        print(f"lab: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def log_tail(log: Path, lines: int = 25) -> str:
    kept = log.read_text(errors="replace").splitlines()[-lines:]
    return "\n".join([f"The end of {log}:", *(f"    {line[:400]}" for line in kept)])
