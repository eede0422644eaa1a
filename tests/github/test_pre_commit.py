"""The hooks, through the real pre-commit."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.test_impact import FLEET, Checkout
from tests.fleets import ROOT

pytestmark = pytest.mark.lab


def pre_commit(checkout):
    checkout.git("add", ".")
    environment = os.environ | {
        "PRE_COMMIT_HOME": str(checkout.folder.parent / "cache"),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    command = [sys.executable, "-m", "pre_commit", "run"]
    return subprocess.run(
        command, cwd=checkout.folder, env=environment, capture_output=True, text=True
    )


def own_hook(checkout):
    shutil.copy(ROOT / ".pre-commit-config.yaml", checkout.folder)
    (checkout.folder / ".venv").symlink_to(sys.prefix)


def published_hook(checkout):
    source = checkout.folder.parent / "novapool"
    source.mkdir()
    shutil.copy(ROOT / ".pre-commit-hooks.yaml", source)
    revision = Checkout(source).git("rev-parse", "HEAD").decode().strip()
    # `system` takes the novapool under test, where `python` would install another.
    hook = {"id": "novapool-check", "args": [FLEET], "language": "system"}
    config = {"repos": [{"repo": str(source), "rev": revision, "hooks": [hook]}]}
    (checkout.folder / ".pre-commit-config.yaml").write_text(json.dumps(config))


@pytest.mark.parametrize("install", [own_hook, published_hook])
def test_the_hook_passes_the_examples_and_stops_a_model_that_would_not_start(tmp_path, install):
    checkout = Checkout(tmp_path / "fleet")
    install(checkout)
    done = pre_commit(checkout)
    assert (done.returncode, done.stdout.split(".")[-1]) == (0, "Passed\n"), done.stdout

    checkout.replace(FLEET, "vcpu_type: EPYC-Rome", "vcpu_type: EPYC-Milan")
    done = pre_commit(checkout)
    assert done.returncode == 1
    assert "error [cpu-startup]" in done.stdout


def test_the_repositorys_own_hook_checks_a_python_fleet_too(tmp_path):
    checkout = Checkout(tmp_path / "fleet")
    own_hook(checkout)
    (checkout.folder / "stacks/edge").mkdir()
    (checkout.folder / "stacks/edge/fleet.py").write_text("fleet = 1 / 0\n")
    done = pre_commit(checkout)
    assert done.returncode == 1
    assert "stacks/edge/fleet.py:1: raised ZeroDivisionError" in done.stdout
