"""The lab's one exception, and the log excerpt that goes into its messages."""

from pathlib import Path


class LabError(Exception):
    """Something the lab could not do, with a message meant for a person."""


def log_tail(log: Path, lines: int = 25) -> str:
    kept = log.read_text(errors="replace").splitlines()[-lines:]
    return "\n".join([f"The end of {log}:", *(f"    {line[:400]}" for line in kept)])
