"""Lets services that were written for MySQL take parallel requests on SQLite."""

from sqlalchemy import event
from sqlalchemy.engine import Engine


def queue_transactions() -> None:
    """Take the write lock when a transaction begins.

    SQLite waits for that lock only then. A transaction that reads first and writes later fails
    at once with "database is locked" if another has written in between.
    """
    event.listen(Engine, "before_cursor_execute", _lock_at_begin, retval=True)


def _lock_at_begin(
    _connection: object, _cursor: object, statement: str, parameters: object, *_rest: object
) -> tuple[str, object]:
    return "BEGIN IMMEDIATE" if statement == "BEGIN" else statement, parameters
