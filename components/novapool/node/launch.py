"""Becomes nova-compute, so that Nova itself holds the host's lock and gets the kubelet's signal."""

from __future__ import annotations

import os
import shutil
import signal

from . import layout
from .pod import Failure, Pod


def run(pod: Pod) -> None:
    user, path = pod.user, pod.search_path()
    program = shutil.which("nova-compute", path=path)
    if not program:
        raise Failure("the image has no nova-compute on its PATH")
    pod.write(layout.STARTED, "")
    os.chdir(pod.path(layout.STATE))
    pod.become_nova()
    # Python ignores SIGPIPE, and that would outlast the exec.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    account = {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}
    os.execve(program, [program, *pod.nova_arguments()], {**os.environ, **account, "PATH": path})
