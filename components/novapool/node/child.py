"""Does a piece of work in a process of its own: as Nova's user, and for a limited time.

Nova's libraries retry for ever, start threads and keep global state. None of that may reach the
process that becomes nova-compute.
"""

from __future__ import annotations

import json
import os
import signal
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from .pod import Failure, NotYet, Pod

T = TypeVar("T")


class Crash(Failure):
    """The work raised something unforeseen. Only its type is kept: its text could hold a secret."""


_FAILURES = {kind.__name__: kind for kind in (Failure, NotYet, Crash)}


def as_nova(pod: Pod, work: Callable[[], T], seconds: float, late: str) -> T:
    """Returns or raises what `work` does, through JSON. When time is up, raises NotYet(`late`)."""
    reading, writing = os.pipe()
    child = os.fork()
    if not child:
        _work(pod, work, seconds, writing)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        report = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status == -signal.SIGALRM:
        raise NotYet(late)
    if status:
        raise Crash(f"exit status {status}")
    failure, result = json.loads(report)
    if failure:
        raise _FAILURES[failure](result)
    answer: T = result
    return answer


def _work(pod: Pod, work: Callable[[], Any], seconds: float, pipe: int) -> NoReturn:
    status = 1
    try:
        # The limit is the child's own: a probe that the kubelet kills leaves its child running.
        signal.setitimer(signal.ITIMER_REAL, max(seconds * pod.patience, min(seconds, 2)))
        # oslo.messaging's queue manager counts from 1 again in a new process group.
        os.setpgid(0, 0)
        # Libraries log what they were given, and a probe's output ends up in an event.
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        try:
            pod.become_nova()
            report = [None, work()]
        except Failure as failure:
            report = [type(failure).__name__, str(failure)]
        except Exception as error:
            report = [Crash.__name__, type(error).__name__]
        with os.fdopen(pipe, "w") as file:
            json.dump(report, file)
        status = 0
    finally:
        os._exit(status)
