import itertools
from types import SimpleNamespace

import pytest

from tests.resources.stack import Stack, at_exit


@pytest.fixture
def stack(tmp_path, monkeypatch):
    """A stack under Pulumi's mocks, whose program reads the stack's own cluster and cloud."""
    stack = Stack(tmp_path)
    monkeypatch.setattr("novapool.resources.deployment.Cluster", lambda _: stack.cluster)
    monkeypatch.setattr("novapool.resources.deployment.Nova", lambda _: stack.nova)
    monkeypatch.setattr(
        "novapool.resources.runner.atexit", SimpleNamespace(register=at_exit.append)
    )
    monkeypatch.setattr(
        "novapool.cloud.project.ProjectStack._resources",
        lambda _: [{"inputs": resource.shown} for resource in stack.state.values()],
    )
    monkeypatch.setattr("novapool.cloud.libvirt_pods.execute", stack.cluster.execute)
    for module in ("run", "converge"):
        monkeypatch.setattr(
            f"novapool.operations.{module}.pauses", lambda *_: itertools.repeat(0.01)
        )
    return stack
