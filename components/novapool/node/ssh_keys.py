"""Each container's ssh key, and how two nodes learn each other's: under their certificates."""

from __future__ import annotations

import os
import re
import socket
import ssl
import subprocess

from . import layout
from .pod import Failure, Pod

KEY = f"{layout.SSH}/key"
EXCHANGE_SECONDS = 20
_PUBLIC_KEY = re.compile(rb"ecdsa-sha2-nistp256 [A-Za-z0-9+/=]+")


def make_key(pod: Pod) -> None:
    """A new one at each start. It and its folder belong to Nova's user."""
    key = pod.path(KEY)
    key.parent.mkdir(parents=True, exist_ok=True)
    key.unlink(missing_ok=True)
    command = ["ssh-keygen", "-q", "-t", "ecdsa", "-b", "256", "-N", "", "-C", "", "-f", str(key)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise Failure(f"ssh-keygen failed: {result.stderr.strip()}")
    for path in (key, key.parent):
        os.chown(path, pod.user.pw_uid, pod.user.pw_gid)


def exchange(pod: Pod, secured: ssl.SSLSocket) -> tuple[str, socket.socket]:
    """Swap public keys and end TLS. Returns the peer's key, and the connection for ssh to use."""
    secured.sendall(pod.path(f"{KEY}.pub").read_bytes())
    with secured.makefile("rb") as lines:
        theirs = lines.readline(1024).strip()
    if not _PUBLIC_KEY.fullmatch(theirs):
        raise ConnectionError("the other end sent no ssh key")
    plain = secured.unwrap()
    plain.setblocking(True)
    return theirs.decode(), plain
