"""Lets long work say how far it is. Nothing is shown unless a command asks for that."""

import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TextIO, TypeVar

T = TypeVar("T")

_QUIET_SECONDS = 1.0
_SECONDS_BETWEEN = 0.1


class _Line:
    """One line of a terminal that is written over. It is blank between pieces of work."""

    def __init__(self, terminal: TextIO, after: float) -> None:
        self._terminal, self._due, self._width = terminal, time.monotonic() + after, 0

    def track(self, items: Collection[T], doing: str) -> Iterator[T]:
        try:
            for done, item in enumerate(items):
                if (now := time.monotonic()) >= self._due:
                    self._due = now + _SECONDS_BETWEEN
                    self._write(f"{doing}: {done:,} of {len(items):,}")
                yield item
        finally:
            self.clear()

    def clear(self) -> None:
        if self._width:
            self._write("")

    def _write(self, text: str) -> None:
        self._terminal.write(f"\r{text:{self._width}}\r")
        self._terminal.flush()
        self._width = len(text)


_line = ContextVar[_Line | None]("line", default=None)


def tracked(items: Collection[T], doing: str) -> Iterable[T]:
    """The items, for a loop that can take seconds and that prints nothing."""
    line = _line.get()
    return line.track(items, doing) if line else items


@contextmanager
def shown_on(stream: TextIO | None, after: float = _QUIET_SECONDS) -> Iterator[None]:
    """Show tracked loops if the stream is a terminal, once so many seconds have passed."""
    line = _Line(stream, after) if stream and stream.isatty() else None
    token = _line.set(line)
    try:
        yield
    finally:
        _line.reset(token)
        if line:
            line.clear()
