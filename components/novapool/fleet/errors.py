"""What is wrong with an input file, and where."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

_KEY = re.compile(r"(?:[^:=\s]|::){0,120}")


def quotable(key: str | int) -> str:
    """A key for a message. Without a space, `password:abc` is all key, so the rest is cut off."""
    text = str(key)
    start = match[0] if (match := _KEY.match(text.lstrip())) else ""
    shown = start if start.isprintable() else ascii(start)[1:-1]
    return shown if start == text else f"{shown}..."


@dataclass(frozen=True, slots=True)
class Location:
    """A place in an input file."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


class Problem(NamedTuple):
    """One reason why input cannot be used. It never quotes a value that may be a secret."""

    location: Location
    message: str

    def __str__(self) -> str:
        return f"{self.location}: {self.message}"


class FleetError(Exception):
    """Input is unreadable or invalid. Holds every problem that was found."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__("\n".join(map(str, self.problems)))

    @classmethod
    def at(cls, file: str, line: int | None, message: str) -> "FleetError":
        return cls([Problem(Location(file, line), message)])
