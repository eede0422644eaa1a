"""What this package raises for bad input."""

from collections.abc import Iterable
from pathlib import Path


class CpuInputError(Exception):
    """A CPU description or a CPU map that cannot be used, and where the fault is."""

    def __init__(self, message: str, path: Path | None = None, line: int | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.path = path
        self.line = line

    def __str__(self) -> str:
        if self.path is None:
            return self.message
        place = f"{self.path}:{self.line}" if self.line else str(self.path)
        return f"{place}: {self.message}"


class CpuInputErrors(CpuInputError):
    """The faults of several files, to be shown together."""

    def __init__(self, problems: Iterable[CpuInputError]) -> None:
        self.problems = tuple(dict.fromkeys(map(str, problems)))
        super().__init__("\n".join(self.problems))
