"""The network namespace that holds the nodes' bridges. It has no name, and ends with the lab."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

from lab import environment
from lab.errors import LabError
from lab.nodes import trees
from lab.nodes.addresses import NETWORKS, SWITCHED, port
from lab.nodes.relay import BUS_PORT_FILE, CONNECTED, TUNNEL
from lab.nodes.sandbox import ENVIRONMENT, sandboxed
from lab.ports import Ports
from lab.processes import Processes


class Hub:
    def __init__(self, directory: Path, ports: Ports, processes: Processes) -> None:
        self._directory = directory
        self._ports = ports
        self._processes = processes
        self._bus_port = directory / BUS_PORT_FILE
        self.shared = directory / "hub"
        """The programs in the hub run in this folder, and know it as /lab."""

    def start(self) -> None:
        self.shared.mkdir()
        relay = [sys.executable, "-m", "lab.nodes.relay", json.dumps(asdict(self._ports))]
        self._processes.start("hub", relay, self._directory, environment.for_lab_module())
        self._processes.wait("hub", lambda: self._bus_port.exists() and self._bus_port.read_text())

    @property
    def bus_port(self) -> int:
        """Where the message bus answers on loopback."""
        return int(self._bus_port.read_text())

    def enter(self) -> list[str]:
        """What to put before a command to run it in the hub."""
        if (pid := self._processes.pid("hub")) is None:
            raise LabError(f"The lab in {self._directory} has lost its network.")
        return ["nsenter", f"--net=/proc/{pid}/ns/net"]

    def run(self, name: str, command: Sequence[str], ready: Callable[[], object]) -> None:
        """Start a service in the hub and in its tree, and wait until it is ready."""
        binds = {"/lab": self.shared, "/opt/lab": environment.CHECKOUT / "lab"}
        path = f"/var/lib/kolla/venv/bin:{ENVIRONMENT['PATH']}"
        settings = ENVIRONMENT | {"PATH": path, "PYTHONPATH": "/opt", "PYTHONUNBUFFERED": "1"}
        inside = ["env", "--chdir=/lab", *command]
        sandbox = sandboxed(trees.hub(), self._directory / "scratch" / name, binds, inside)
        self._processes.start(name, [*self.enter(), *sandbox], self._directory, settings)
        self._processes.wait(name, ready)

    def connect(self, address: str, port: int) -> socket.socket:
        """A TCP connection from the hub to a node or a guest."""
        connection = socket.socket(socket.AF_UNIX)
        # The folder's own path may be too long for a socket's.
        folder = os.open(self._directory, os.O_PATH)
        try:
            connection.connect(f"/proc/self/fd/{folder}/{TUNNEL}")
            connection.sendall(f"CONNECT {address}:{port} HTTP/1.1\r\n\r\n".encode())
            if connection.recv(len(CONNECTED), socket.MSG_WAITALL) != CONNECTED:
                raise ConnectionError(f"nothing answers at {address}, port {port}")
        except OSError:
            connection.close()
            raise
        finally:
            os.close(folder)
        return connection

    def add_veths(self, node: str, pid: int) -> None:
        """Give the network namespace of this process an interface on each network."""
        self._ip(
            f"link add {port(node, each)} up master br-{each} type veth peer {each} netns {pid}"
            for each in NETWORKS
        )
        # Open vSwitch's userspace datapath would not finish the checksums of what the hub sends.
        finish = ["ethtool", "--offload", port(node, SWITCHED), "tx", "off"]
        sandbox = sandboxed(trees.hub(), self._directory / "scratch" / node, {}, finish)
        subprocess.run([*self.enter(), *sandbox], env=ENVIRONMENT, check=True, capture_output=True)

    def remove_veths(self, node: str) -> None:
        self._ip(f"link delete {port(node, each)}" for each in NETWORKS)

    def add_taps(self, node: str) -> None:
        self._ip(f"tuntap add {port(node, each)} mode tap" for each in NETWORKS)
        self._ip(f"link set {port(node, each)} up master br-{each}" for each in NETWORKS)

    def _ip(self, steps: Iterable[str]) -> None:
        command = [*self.enter(), "ip", "-batch", "-"]
        result = subprocess.run(command, input="\n".join(steps), capture_output=True, text=True)
        if result.returncode:
            raise LabError(f"Could not set up the nodes' network: {result.stderr}")
