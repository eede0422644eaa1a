"""Polling with a deadline."""

import socket
import time
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPConnection

from lab.errors import LabError


def wait_until(condition: Callable[[], object], what: str, seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise LabError(f"Gave up after {seconds:g} s of waiting for {what}.")
        time.sleep(0.1)


def listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(2)
        return probe.connect_ex(("127.0.0.1", port)) == 0


def answers(port: int) -> bool:
    """Whether HTTP is spoken there. A relay's port is open before the service behind it is."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        try:
            connection.request("GET", "/")
            return connection.getresponse().status < 500
        except OSError:
            return False
