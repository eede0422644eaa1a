"""Becomes nova-compute, so that Nova itself holds the host's lock and gets the kubelet's signal."""

from __future__ import annotations

import os
import resource
import shutil
import signal

from . import layout
from .pod import Failure, Pod

# librbd opens a socket for each OSD, and containerd 2 allows 1,024 files.
_ENOUGH_FILES = 65_536
# Earlier ones allow a billion, and some programs close each possible descriptor in turn.
_MOST_FILES = 1_048_576


def run(pod: Pod) -> None:
    user, path = pod.user, pod.search_path()
    program = shutil.which("nova-compute", path=path)
    if not program:
        raise Failure("the image has no nova-compute on its PATH")
    pod.write(layout.STARTED, "")
    os.chdir(pod.path(layout.STATE))
    _allow_open_files()
    pod.become_nova()
    # Python ignores SIGPIPE, and that would outlast the exec.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    account = {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}
    os.execve(program, [program, *pod.nova_arguments()], {**os.environ, **account, "PATH": path})


def _allow_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = soft if _ENOUGH_FILES <= soft <= _MOST_FILES else _ENOUGH_FILES
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, max(wanted, hard)))
    except ValueError:  # Root in a user namespace cannot raise the hard limit.
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
