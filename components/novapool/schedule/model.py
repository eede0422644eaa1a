"""What the scheduler is asked for, and what it answers."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from novapool.schedule.waves import DEFAULT_BUDGET
from novapool.snapshot.occupancy import Occupancy

Hindrance = Literal["down", "unread", "stopped", "immovable", "disk", "no-destination"]
GUEST_UNLISTED = "guest-unlisted"


class Move(NamedTuple):
    server: str
    source: str
    destination: str


class GuestMove(NamedTuple):
    """A move, as it is reported."""

    server: str
    name: str
    source: str
    destination: str


def guest_moves(occupancy: Occupancy, moves: Iterable[Move]) -> list[GuestMove]:
    return [GuestMove(id, occupancy.servers[id].name, source, to) for id, source, to in moves]


class Wave(NamedTuple):
    """No host of a wave takes a guest in it, so its moves can run at once."""

    hosts: Sequence[str]
    moves: Sequence[Move]


class Stuck(NamedTuple):
    server: str
    host: str
    hindrance: Hindrance
    reason: str


@dataclass(frozen=True)
class Allowed:
    """What the operator allows."""

    accepted: Collection[str] = ()
    """Kinds of hazard, doubt or note."""
    only_to: Collection[str] = ()
    stopped: bool = False
    """Servers that do not run may stay."""
    staying: Collection[str] = ()
    """These servers stay, by id."""
    rebuilt: Collection[str] = ()
    """These servers may lose their local disks in an evacuation, by id."""


@dataclass(frozen=True)
class Request:
    hosts: Collection[str]
    allowed: Allowed = field(default_factory=Allowed)
    per_zone: str = DEFAULT_BUDGET
    first: Collection[str] = ()
    """Hosts that an earlier run has begun. They are the first wave, and come back after it."""
    later: Collection[str] = ()
    """Further hosts from which a guest would have to move again."""
    admits: Callable[[str, Sequence[str], Collection[str]], bool] | None = None
    """Whether a host may join these others in a wave, once those are done."""
    origins: Mapping[str, str] = field(default_factory=dict)
    """The host whose CPU a server carries, if it has been moved from there."""
    refused: Collection[tuple[str, str]] = ()
    """Each server and destination that Nova has refused."""


@dataclass
class Schedule:
    """A host with a stuck guest is in no wave."""

    waves: list[Wave] = field(default_factory=list)
    stuck: list[Stuck] = field(default_factory=list)
    staying: list[Stuck] = field(default_factory=list)
    """Those that the operator lets stay."""
    busy: list[str] = field(default_factory=list)
    """The servers that have a task. They are judged once it has ended."""
    unlisted: list[str] = field(default_factory=list)
    """The hosts whose servers Nova cannot name."""
    astray: list[str] = field(default_factory=list)
    """The hosts that run a guest which Nova does not place there, and so cannot move."""

    @property
    def moves(self) -> list[Move]:
        return [move for wave in self.waves for move in wave.moves]

    @property
    def blocked(self) -> set[str]:
        return {*(stuck.host for stuck in self.stuck), *self.unlisted, *self.astray}
