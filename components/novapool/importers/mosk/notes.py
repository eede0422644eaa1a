"""What a conversion tells its reader. A note names keys, never a value that could be a secret."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

from novapool.fleet.errors import Location


class Kind(Enum):
    GAP = "To complete"
    DIFFERENCE = "Differs from MOSK"
    LEFT_OUT = "Not carried over"


@dataclass(frozen=True, slots=True)
class Note:
    kind: Kind
    message: str
    location: Location | None = None


def some(names: Iterable[str], most: int = 20) -> str:
    listed = sorted(names)
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more
