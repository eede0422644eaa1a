import os
import time
from itertools import repeat

import pytest

from novapool.cloud.nova import Nova
from tests.cloud.server import Server, login_at, play_cloud


@pytest.fixture
def slept(monkeypatch):
    """The pauses that were asked for. They move the clock, and take no time."""
    pauses, now = [], time.monotonic
    monkeypatch.setattr(time, "sleep", pauses.append)
    monkeypatch.setattr(time, "monotonic", lambda: now() + sum(pauses))
    monkeypatch.setattr("novapool.operations.run.pauses", lambda *_: repeat(0))
    return pauses


@pytest.fixture
def bare_shell(monkeypatch):
    """No setting of the shell leads a client to another server than the test's."""
    for name in list(os.environ):
        if name.startswith(("OS_", "KUBE")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def serve(bare_shell, slept):
    started = []

    def start():
        started.append(Server())
        return started[-1]

    yield start
    for server in started:
        server.stop()


@pytest.fixture
def api(serve):
    return play_cloud(serve())


@pytest.fixture
def nova(api):
    return Nova(login_at(api))
