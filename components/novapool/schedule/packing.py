"""Finds places for a set of guests, all of them if that can be done."""

from collections.abc import Iterable, Sequence
from itertools import islice

from novapool.schedule.model import Move
from novapool.schedule.room import Guest, Reach, Room

# The search for a perfect fit is for small sets, where one wrong choice decides.
_SEARCH_GUESTS, _SEARCH_CHOICES, _SEARCH_STEPS = 40, 6, 1500


def hardest_first(guests: Iterable[Guest]) -> list[Guest]:
    return sorted(
        guests, key=lambda g: (g.origin.bucket.paths.bit_count(), not g.state.group, -g.bulk, g.id)
    )


def place_all(room: Room, guests: Sequence[Guest], reach: Reach) -> list[Move] | None:
    """Spreads them over the emptiest hosts. Changes nothing unless all find a place."""
    moves, left = _place(room, guests, reach, tight=False, gives_up=True)
    if left:
        room.undo(moves)
    return None if left else moves


def place_most(room: Room, guests: Sequence[Guest]) -> tuple[list[Move], list[Guest]]:
    """Tries harder. Returns the moves, which are made, and the guests that are left."""
    hopeless = [guest for guest in guests if not any(room.destinations(guest, Reach.ANYWHERE))]
    ruled_out = set(hopeless)
    usual = [guest for guest in guests if guest not in ruled_out]
    by_size = sorted(usual, key=lambda guest: -guest.bulk)
    tries: list[tuple[int, int, list[Guest], bool]] = []
    for order, tight in ((usual, False), (usual, True), (by_size, False), (by_size, True)):
        moves, left = _place(room, order, Reach.ANYWHERE, tight=tight)
        if not left:
            return moves, hopeless
        room.undo(moves)
        tries.append((len(left), len(tries), order, tight))
    if len(usual) <= _SEARCH_GUESTS and (found := _search(room, by_size)):
        return found, hopeless
    _, _, order, tight = min(tries)
    moves, left = _place(room, order, Reach.ANYWHERE, tight=tight)
    return moves, hopeless + left


def _place(
    room: Room, guests: Sequence[Guest], reach: Reach, *, tight: bool, gives_up: bool = False
) -> tuple[list[Move], list[Guest]]:
    moves, left = [], []
    for guest in guests:
        if place := next(room.destinations(guest, reach, tight=tight), None):
            moves.append(room.move(guest, place))
        else:
            left.append(guest)
            if gives_up:
                break
    return moves, left


def _search(room: Room, guests: Sequence[Guest]) -> list[Move] | None:
    moves: list[Move] = []
    steps = iter(range(_SEARCH_STEPS))

    def go_on() -> bool:
        if len(moves) == len(guests):
            return True
        guest = guests[len(moves)]
        choices = list(
            islice(room.destinations(guest, Reach.ANYWHERE, tight=True), _SEARCH_CHOICES)
        )
        for place, _ in zip(choices, steps, strict=False):
            moves.append(room.move(guest, place))
            if go_on():
                return True
            room.undo([moves.pop()])
        return False

    return moves if go_on() else None
