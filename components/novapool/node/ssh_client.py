"""Makes the `ssh` and `scp` that Nova runs reach other nodes through `ssh_dial`."""

from __future__ import annotations

import shlex
import shutil
import subprocess

from . import layout
from .pod import Pod, say
from .ssh_keys import KEY, make_key


def run(pod: Pod, port: int | None, storage: str) -> None:
    """Without a port they reach none: no other ssh would compare the hosts' backends."""
    ssh, scp = shutil.which("ssh"), shutil.which("scp")
    if not (port and ssh and scp):
        cause = "the image has no ssh and scp" if port else "`ssh.enabled` is false"
        reason = f"{cause}, so guests cannot cold-migrate or resize to other hosts"
        say(reason)
        refusal = f"#!/bin/sh\necho {shlex.quote(f'novapool: {reason}')} >&2\nexit 255\n"
        pod.write(f"{layout.HOST_TOOLS}/ssh", refusal, 0o755)
        return
    make_key(pod)
    settings = {
        "ProxyCommand": pod.command("ssh_dial", "%h", str(port), str(pod.root), storage),
        "ProxyUseFdpass": "yes",
        "StrictHostKeyChecking": "yes",
        "UserKnownHostsFile": pod.path(f"{layout.KNOWN_HOSTS}/%h"),
        "GlobalKnownHostsFile": "/dev/null",
        "UpdateHostKeys": "no",
        "User": pod.user_name,
        "IdentityFile": pod.path(KEY),
        "IdentitiesOnly": "yes",
        "BatchMode": "yes",
        "ServerAliveInterval": "30",
        "ServerAliveCountMax": "10",
    }
    config = f"{layout.SSH}/ssh_config"
    pod.write(config, "".join(f"{name} {value}\n" for name, value in settings.items()))
    for name, command in (("ssh", [ssh]), ("scp", [scp, *_without_sftp(scp)])):
        line = shlex.join([*command, "-F", str(pod.path(config))])
        # ssh runs its ProxyCommand with $SHELL, and Nova's may be nologin.
        wrapper = f'#!/bin/sh\nNOVAPOOL_SSH="$*" SHELL=/bin/sh exec {line} "$@"\n'
        pod.write(f"{layout.HOST_TOOLS}/{name}", wrapper, 0o755)


def _without_sftp(scp: str) -> list[str]:
    """scp's own protocol names the path in the command, where the server can check it."""
    complaint = subprocess.run([scp, "-O"], capture_output=True, text=True).stderr
    return [] if "option -- O" in complaint else ["-O"]
