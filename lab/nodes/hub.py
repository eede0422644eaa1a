"""The network namespace that holds the nodes' bridges. It has no name, and ends with the lab."""

import json
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from lab import environment
from lab.errors import LabError
from lab.nodes.addresses import NETWORKS, port
from lab.nodes.relay import BUS_PORT_FILE
from lab.ports import Ports
from lab.processes import Processes


class Hub:
    def __init__(self, directory: Path, ports: Ports, processes: Processes) -> None:
        self._directory = directory
        self._ports = ports
        self._processes = processes
        self._bus_port = directory / BUS_PORT_FILE

    def start(self) -> None:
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

    def add_veths(self, node: str, pid: int) -> None:
        """Give the network namespace of this process an interface on each network."""
        self._ip(
            f"link add {port(node, each)} up master br-{each} type veth peer {each} netns {pid}"
            for each in NETWORKS
        )

    def add_taps(self, node: str) -> None:
        self._ip(f"tuntap add {port(node, each)} mode tap" for each in NETWORKS)
        self._ip(f"link set {port(node, each)} up master br-{each}" for each in NETWORKS)

    def _ip(self, steps: Iterable[str]) -> None:
        command = [*self.enter(), "ip", "-batch", "-"]
        result = subprocess.run(command, input="\n".join(steps), capture_output=True, text=True)
        if result.returncode:
            raise LabError(f"Could not set up the nodes' network: {result.stderr}")
