"""What `python -m lab setup`, `up` and `down` do."""

import time
from pathlib import Path

from lab import tools
from lab.cloud import databases
from lab.errors import LabError, LostServiceError
from lab.handle import Lab, stop_lab
from lab.tools.cache import say


def setup(engine: str) -> None:
    tools.kubernetes_bin()
    databases.template()
    tools.zed_python()
    tools.pulumi_bin(engine)
    tools.pulumi_plugins()
    say(f"the tools are in {tools.cache_directory()}")


def up(directory: Path) -> Lab:
    """The lab that runs in the directory, or else a new one."""
    try:
        lab = Lab.attach(directory)
    except LostServiceError as error:
        say(f"{error}\nStarting it afresh.")
        stop_lab(directory)
    except LabError:
        pass
    else:
        say(f"already running in {lab.directory}")
        return lab
    say("starting Kubernetes, Keystone, Placement, Glance and Nova")
    started = time.monotonic()
    lab = Lab.start(directory)
    say(f"running in {lab.directory} after {time.monotonic() - started:.0f} s")
    return lab


def down(directory: Path) -> None:
    stop_lab(directory)
    say(f"nothing is running in {directory}")
