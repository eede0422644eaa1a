"""The `lab` fixture, and the `lab` mark on every test in this directory."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from lab import Lab
from tests.lab.stack import Stack

if os.environ.get("CI"):
    os.environ.setdefault("LAB_PLUGINS", "build")


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.lab)


@pytest.fixture(scope="session")
def lab(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Lab]:
    """A new lab, or the one that is running in $LAB_DIR, which is left running."""
    if directory := os.environ.get("LAB_DIR"):
        yield Lab.attach(Path(directory))
        return
    started = Lab.start(tmp_path_factory.mktemp("lab"))
    yield started
    started.stop()


@pytest.fixture(scope="module")
def new_stack(lab: Lab, tmp_path_factory: pytest.TempPathFactory) -> Callable[[str], Stack]:
    """Makes a stack. Its name is also its fleet's, and should start its hosts' names."""
    return lambda name: Stack(lab, tmp_path_factory.mktemp(name), name)
