import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.node.sandbox import Sandbox


@pytest.fixture
def box() -> Iterator[Sandbox]:
    # pytest's own folders have names too long for a socket's path.
    with tempfile.TemporaryDirectory(prefix="pod") as root, ExitStack() as cleanup:
        yield Sandbox(Path(root), cleanup)
