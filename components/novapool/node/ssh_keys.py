"""Each container's ssh key, and how two nodes learn each other's: under their certificates."""

from __future__ import annotations

import os
import re
import socket
import ssl
import subprocess
from typing import NamedTuple

from . import layout
from .pod import Failure, Pod
from .tls import Identity

KEY = f"{layout.SSH}/key"
EXCHANGE_SECONDS = 20
# Agreed on in the TLS handshake, so that an older pod gets only the line that it expects.
_WITH_STORAGE = "novapool-ssh/2"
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


class Peer(NamedTuple):
    key: str
    storage: str | None
    """Where it keeps guests' disks. Older pods do not say."""
    connection: socket.socket
    """For ssh to use."""


def context(pod: Pod, *, server: bool) -> ssl.SSLContext:
    made = Identity.installed(pod).context(server=server)
    made.set_alpn_protocols([_WITH_STORAGE])
    return made


def exchange(pod: Pod, secured: ssl.SSLSocket, storage: str) -> Peer:
    """Swap public keys and storage identities, and end TLS."""
    says = secured.selected_alpn_protocol() == _WITH_STORAGE
    secured.sendall(pod.path(f"{KEY}.pub").read_bytes() + (f"{storage}\n" * says).encode())
    with secured.makefile("rb") as lines:
        key = lines.readline(1024).strip()
        theirs = lines.readline(1024).strip().decode(errors="replace") if says else None
    if not _PUBLIC_KEY.fullmatch(key):
        raise ConnectionError("the other end sent no ssh key")
    plain = secured.unwrap()
    plain.setblocking(True)
    return Peer(key.decode(), theirs, plain)
