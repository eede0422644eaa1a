"""`python -m lab.hosted.cinder_process SERVICE` runs Cinder's scheduler or its volume service."""

import importlib
import sys

if __name__ == "__main__":
    # First, because this chooses between threads and eventlet.
    command = importlib.import_module(f"cinder.cmd.{sys.argv.pop()}")

    from lab.hosted.locking import queue_transactions

    queue_transactions()
    command.main()
