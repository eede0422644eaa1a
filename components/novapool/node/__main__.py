"""The entry point in a nova-compute pod: runs the steps that steps.json lists for one phase.

A step is a module beside this one with a function `run(pod, **arguments)`.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import json
import os
import sys
from pathlib import Path

from . import layout
from .pod import Failure, Pod, say


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("phase", help="prepare, start, ready, alive, or the name of a sidecar")
    parser.add_argument("--root", type=Path, default=Pod.root, help="prefix of every path")
    parser.add_argument("--user", default=Pod.user_name, help="the user that Nova runs as")
    parser.add_argument("--patience", type=float, default=Pod.patience, help="scales every wait")
    options = parser.parse_args()
    pod = Pod(options.root, options.user, options.patience)
    os.umask(0o022)
    try:
        for step in json.loads(pod.path(layout.STEPS).read_bytes())[options.phase]:
            module = importlib.import_module(f".{step.pop('step')}", __package__)
            module.run(pod, **step)
    except (Failure, OSError) as failure:
        say(str(failure))
        if options.phase not in ("ready", "alive"):
            with contextlib.suppress(OSError):
                pod.path(layout.TERMINATION_LOG).write_text(f"{failure}\n", encoding="utf-8")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
