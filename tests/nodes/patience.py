"""Waiting for nodes that may be emulated, on a machine that may be busy."""

import time

SECONDS = 900


def eventually(condition, what):
    """The condition's first true value. Asks once a second: each answer costs the nodes time."""
    deadline = time.monotonic() + SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up after {SECONDS} s of waiting for {what}"
        time.sleep(1)
    return value
