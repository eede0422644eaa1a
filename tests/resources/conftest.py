import pytest

from tests.resources.stack import Stack


@pytest.fixture
def stack(tmp_path, monkeypatch):
    """A stack under Pulumi's mocks, whose program reads the stack's own cluster and cloud."""
    stack = Stack(tmp_path)
    monkeypatch.setattr("novapool.resources.deployment.Cluster", lambda _: stack.cluster)
    monkeypatch.setattr("novapool.resources.deployment.Nova", lambda _: stack.nova)
    return stack
