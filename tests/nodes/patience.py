"""Waiting for nodes that may be emulated, on a machine that may be busy."""

import time

SECONDS = 900


def eventually(condition, what):
    """The condition's first true value. Each answer costs the nodes time, so it asks ever less."""
    start = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - start
        assert waited < SECONDS, f"gave up after {SECONDS} s of waiting for {what}"
        time.sleep(min(1 + waited / 8, 10))
    return value
