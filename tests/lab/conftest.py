"""The lab's fixtures, and the `lab` mark on every test in this directory."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from lab import Lab
from novapool.node import address, layout
from novapool.node.pod import Pod
from novapool.plan import Plan
from novapool.render import render_node, render_pool
from tests.lab.novas import Novas
from tests.lab.stack import Stack
from tests.node.api import serve_node
from tests.node.sandbox import Sandbox

Prepare = Callable[..., Sandbox]

if os.environ.get("CI"):
    os.environ.setdefault("LAB_PLUGINS", "build")


# The workers take files in order, so they end together only if the short ones come last.
LONGEST_FIRST = (
    "safety sites operations campaign recovery stacks bus changes package zones adopt servers"
    " policy startup nova_conf features nova_options secrets init install"
)


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    here = Path(__file__).parent
    ranks = {here / f"test_{name}.py": rank for rank, name in enumerate(LONGEST_FIRST.split())}
    items.sort(key=lambda item: ranks.get(item.path, len(ranks)))
    for item in items:
        if item.path.is_relative_to(here):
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
def new_stack(
    lab: Lab, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Callable[[str], Stack]]:
    """Makes a stack. Its name is also its fleet's, and should start its hosts' names.

    What it deploys ends with the lab. In a lab that stays, it is destroyed.
    """
    made = []

    def make(name: str) -> Stack:
        made.append(Stack(lab, tmp_path_factory.mktemp(name), name))
        return made[-1]

    yield make
    for stack in made if os.environ.get("LAB_DIR") else ():
        stack.start("state", "unprotect", "--all", "--yes").communicate()
        stack.destroy()


@pytest.fixture(scope="session")
def novas() -> Iterator[Novas]:
    with Novas() as started:
        yield started


@pytest.fixture
def prepare(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Prepare]:
    """Makes a pool's pod write its fragments, on a node with the given address."""

    def prepare(plan: Plan, pool: str, password: str = "pa$s'#", ip: str = "192.0.2.7") -> Sandbox:
        root = tmp_path / str(len(list(tmp_path.iterdir())))
        root.mkdir()
        box, workload = Sandbox(root, cleanup), render_pool(plan, pool)
        box.install(workload)
        monkeypatch.setenv("NODE_IP", ip)
        monkeypatch.setattr(address, "_resolve", lambda *_: ip)
        for step in json.loads(box.read(layout.STEPS))["prepare"]:
            if step.pop("step") == "address":
                address.run(Pod(root), **step)
        host = list(plan.hosts.values())[-1]
        serve_node(box, render_node(plan, host))
        box.environment["NODE_NAME"] = host.node
        if secret := workload.secret:
            keys = dict.fromkeys(secret.files.values(), "AQ" + "A" * 36 + "==")
            for name, text in secret.fill(dict.fromkeys(secret.needs, password) | keys).items():
                box.write(f"{layout.SECRET}/{name}", text)
        box.keep_steps("identity", "provider", "credentials")
        box.succeeds(box.phase("prepare", patience=0.1))
        box.succeeds(box.phase("start"))
        return box

    with ExitStack() as cleanup:
        yield prepare
