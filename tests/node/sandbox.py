"""Runs what a workload ships, below a temporary folder that stands for the container's root."""

import ipaddress
import json
import os
import pwd
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from novapool.node import layout
from novapool.render import Workload
from novapool.render.workload import render_programs
from tests.render.fleets import SMALL, plan_of, pod_spec

USER = pwd.getpwuid(os.getuid()).pw_name
# Set it to try the programs on an image's Python, such as 3.9.
PYTHON = os.environ.get("NODE_PYTHON", sys.executable)

Result = subprocess.CompletedProcess[str]


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def in_own_network(*ip_commands: str) -> list[str]:
    """A prefix that runs a command in a new network namespace, set up by `ip`."""
    if subprocess.run(["unshare", "-rn", "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no user namespaces")
    script = "".join(f"ip {command}\n" for command in ip_commands)
    return ["unshare", "-rn", "sh", "-ec", f'PATH=$PATH:/usr/sbin:/sbin\n{script}exec "$@"', "sh"]


class Sandbox:
    def __init__(self, root: Path, cleanup: ExitStack) -> None:
        self.root, self.cleanup = root, cleanup
        self.path(layout.WORK).mkdir()
        self.environment = {
            "PATH": f"{root}/bin:/usr/bin:/bin",
            "PYTHONPATH": f"{root}/lib",
            "LANG": "C.UTF-8",
            # OpenSSL would parse all of this machine's CAs in every process.
            "SSL_CERT_FILE": os.devnull,
            "NODE_NAME": "node-2",
            "NODE_IP": "203.0.113.2",
            "NOVAPOOL_ROOT": str(root),
            "NOVAPOOL_USER": USER,
            "NOVAPOOL_PATIENCE": "1",
        }
        if os.getuid():
            self.environment["NOVAPOOL_QEMU_ID"] = str(os.getgid())

    def path(self, absolute: str) -> Path:
        return self.root / absolute.lstrip("/")

    def read(self, absolute: str) -> str:
        return self.path(absolute).read_text()

    def write(self, absolute: str, text: str = "", mode: int = 0o644) -> Path:
        path = self.path(absolute)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return path

    def program(self, name: str, script: str) -> None:
        self.write(f"/bin/{name}", f"#!/bin/sh\n{script}\n", 0o755)

    def listen(self, absolute: str) -> socket.socket:
        self.path(absolute).parent.mkdir(parents=True, exist_ok=True)
        server = self.cleanup.enter_context(socket.socket(socket.AF_UNIX))
        server.bind(str(self.path(absolute)))
        server.listen()
        return server

    def libvirtd_listens(self, address: str = "0.0.0.0", port: int = 16514) -> None:
        """As the kernel's tables show it."""
        packed = ipaddress.ip_address(address).packed
        local = "".join(f"{word:08X}" for (word,) in struct.iter_unpack("=I", packed))
        table = f"/proc/net/tcp{'6' if ':' in address else ''}"
        self.write(table, f"sl local remote st\n 0: {local}:{port:04X} 0:0000 0A 0\n")

    def mount_config_map(self, workload: Workload) -> None:
        is_pool = "steps.json" in workload.config_map["data"]
        shared = render_programs(plan_of(SMALL).fleet)["data"] if is_pool else {}
        for name, text in (workload.config_map["data"] | shared).items():
            self.write(f"{layout.CONFIG_MAP}/{name}", text)

    def freeze(self, workload: Workload) -> Result:
        """The pod's first init container, which here does not wait."""
        *script, source, copy, digest, _ = pod_spec(workload)["initContainers"][0]["command"]
        return self.run([*script, str(self.path(source)), str(self.path(copy)), digest, "0"])

    def install(self, workload: Workload) -> None:
        self.mount_config_map(workload)
        result = self.freeze(workload)
        assert result.returncode == 0, result.stderr

    def keep_steps(self, *names: str) -> None:
        self._filter_steps(lambda name: name in names)

    def drop_steps(self, *names: str) -> None:
        self._filter_steps(lambda name: name not in names)

    def _filter_steps(self, keep: Callable[[str], bool]) -> None:
        phases: dict[str, Any] = json.loads(self.read(layout.STEPS))
        kept = {phase: [s for s in steps if keep(s["step"])] for phase, steps in phases.items()}
        self.write(layout.STEPS, json.dumps(kept))

    def phase(self, name: str, patience: float = 0.002, user: str = USER) -> list[str]:
        options = ["--root", str(self.root), "--user", user, "--patience", str(patience)]
        return [PYTHON, "-B", "-m", layout.PACKAGE, name, *options]

    def script(self, name: str, *arguments: str) -> list[str]:
        return ["sh", str(self.path(f"{layout.FROZEN}/{name}")), *arguments]

    def run(self, command: Sequence[str]) -> Result:
        return subprocess.run(
            command,
            cwd=self.path(layout.WORK),
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=60,
        )

    def succeeds(self, command: Sequence[str]) -> None:
        result = self.run(command)
        assert result.returncode == 0, result.stderr

    def refusal(self, command: Sequence[str]) -> str:
        """Why the command failed, as `kubectl describe` would show it."""
        result = self.run(command)
        assert result.returncode == 1, result.stderr
        assert "Traceback" not in result.stderr
        return self.read(layout.TERMINATION_LOG)

    def start(self, command: Sequence[str], log: str | None = None) -> "subprocess.Popen[bytes]":
        errors = self.cleanup.enter_context(self.path(log).open("w")) if log else None
        process = subprocess.Popen(
            command, cwd=self.path(layout.WORK), env=self.environment, stderr=errors
        )
        self.cleanup.callback(process.wait)
        self.cleanup.callback(process.terminate)
        return process
