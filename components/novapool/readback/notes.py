"""What an importer tells its user. A note never holds a value that could be a secret."""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from novapool.base.data import grouped
from novapool.fleet.errors import Location


class NoteKind(Enum):
    GAP = "To complete"
    DIFFERENCE = "Differs from {source}"
    LEFT_OUT = "Not carried over"


class Note(NamedTuple):
    kind: NoteKind
    message: str
    location: Location | None = None

    def __str__(self) -> str:
        """For a list that has no headings."""
        return (
            f"not carried over: {self.message}" if self.kind is NoteKind.LEFT_OUT else self.message
        )


def gap(message: str) -> Note:
    return Note(NoteKind.GAP, message)


def difference(message: str) -> Note:
    return Note(NoteKind.DIFFERENCE, message)


def left_out(reasons: Iterable[tuple[str, str]], file: str | None = None) -> list[Note]:
    """From options' names, each with its reason, to one note for each reason."""
    start = f"in {file}, " if file else ""
    return [
        Note(NoteKind.LEFT_OUT, f"{start}{', '.join(alike)}: {why}")
        for why, alike in grouped((why, name) for name, why in reasons).items()
    ]
