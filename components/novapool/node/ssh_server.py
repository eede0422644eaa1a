"""Serves Nova's copies, as Nova's user.

sshd never listens. It is started for one connection and one client key, once TLS has verified the
certificate of the node that sent that key.
"""

from __future__ import annotations

import re
import shutil
import signal
import socket
import socketserver
import subprocess
import sys
import tempfile

from . import layout
from .pod import Failure, Pod, say
from .ssh_keys import EXCHANGE_SECONDS, KEY, context, exchange, make_key


class _Server(socketserver.ForkingTCPServer):
    """On every address, like libvirtd: Nova dials the migration address, and at times a name."""

    address_family = socket.AF_INET6 if socket.has_dualstack_ipv6() else socket.AF_INET
    allow_reuse_address = True
    request_queue_size = max_children = 128

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        super().server_bind()


def run(pod: Pod, port: int, required: bool, storage: str) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    sshd = shutil.which("sshd", path=pod.search_path())
    if not sshd:
        problem = "the image has no sshd; name one that has in kubernetes.images.nova_ssh"
        if required:
            raise Failure(problem)
        say(f"guests cannot cold-migrate or resize to this host: {problem}")
        while True:
            signal.pause()
    command = [sshd, "-i", "-e", "-f", _configure(pod)]
    make_key(pod)
    _give_nova_a_shell(pod)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            server.socket.close()
            try:
                _serve(pod, self.request, command, storage)
            except OSError as error:
                say(f"dropped the connection from {self.client_address[0]}: {error}")

    try:
        server = _Server(("", port), Handler)
    except OSError as error:
        raise Failure(f"cannot listen on port {port}: {error.strerror}; see ssh.port") from None
    # Leaving this block frees the port, then waits for the copies that are under way.
    with server:
        pod.become_nova()
        say(f"serving Nova's copies on port {port}")
        server.serve_forever(poll_interval=5)


def _serve(pod: Pod, connection: socket.socket, sshd: list[str], storage: str) -> None:
    connection.settimeout(EXCHANGE_SECONDS)
    secured = context(pod, server=True).wrap_socket(connection, server_side=True)
    key, theirs, plain = exchange(pod, secured, storage)
    # A pod that says where it keeps disks also compares, and only it can see the guest's.
    vetted = "vetted" if theirs else "unvetted"
    forced = pod.command("ssh_command", str(pod.path(layout.INSTANCES)), vetted)
    with plain, tempfile.NamedTemporaryFile("w", dir=pod.path(layout.SSH)) as authorized:
        print(f"restrict {key}", file=authorized, flush=True)
        own = ["-o", f"ForceCommand={forced}", "-o", f"AuthorizedKeysFile={authorized.name}"]
        subprocess.run([*sshd, *own], stdin=plain.fileno(), stdout=plain.fileno())


def _configure(pod: Pod) -> str:
    settings = {
        "HostKey": pod.path(KEY),
        "AllowUsers": pod.user_name,
        "AuthenticationMethods": "publickey",
        "DisableForwarding": "yes",
        "PermitTTY": "no",
        "PermitUserRC": "no",
        "ClientAliveInterval": "30",
        "ClientAliveCountMax": "10",
    }
    config = f"{layout.SSH}/sshd_config"
    pod.write(config, "".join(f"{name} {value}\n" for name, value in settings.items()))
    return str(pod.path(config))


def _give_nova_a_shell(pod: Pod) -> None:
    """In this container only. sshd starts its ForceCommand with the user's shell."""
    entry = re.compile(rf"^({re.escape(pod.user_name)}:.*):.*$", re.MULTILINE)
    path = pod.path("/etc/passwd")
    path.write_text(entry.sub(r"\1:/bin/sh", path.read_text()))
