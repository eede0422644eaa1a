"""Lets services that were written for MySQL take parallel requests on SQLite."""

import importlib
import threading
from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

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


def hear_ovn_without_database() -> None:
    """Let Neutron's only worker take each of OVN's events, without asking whose turn it is.

    It would ask its database while it holds OVN's lock, for which a request may be waiting that
    holds SQLite's.
    """

    def notify(idl: Any, *event: Any, **details: Any) -> None:
        idl.notify_handler.notify(*event, **details, global_=True)
        idl.notify_handler.notify(*event, **details)

    monitor = "neutron.plugins.ml2.drivers.ovn.mech_driver.ovsdb.ovsdb_monitor"
    importlib.import_module(monitor).OvnIdlDistributedLock.notify = notify


def one_at_a_time(application: WSGIApplication) -> WSGIApplication:
    """Queue whole requests, which is safe for a service that calls no other."""
    turn = threading.Lock()

    def serve(environment: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        with turn:
            return application(environment, start)

    return serve
