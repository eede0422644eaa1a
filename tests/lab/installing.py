"""Virtual environments with a novapool that is installed as a user's would be."""

import subprocess
import sys

from lab.tools.python import uv, uv_environment
from tests.fleets import ROOT

PINNED = ("--constraint", ROOT / "requirements.txt")


def run_uv(*arguments, cwd):
    done = subprocess.run(
        [uv(), *arguments], cwd=cwd, env=uv_environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def install(folder, *packages):
    """What `pulumi install` does with pip, in a tenth of the time."""
    run_uv("venv", "--no-project", "--python", sys.executable, cwd=folder)
    run_uv("pip", "install", "--python=.venv", *PINNED, "pip", *packages, cwd=folder)
