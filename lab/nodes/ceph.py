"""A one-node Ceph cluster from Debian's packages, in the hub."""

from pathlib import Path

from lab.nodes.addresses import HUB
from lab.nodes.hub import Hub
from lab.nodes.sandbox import ENVIRONMENT, sandboxed, script
from lab.processes import Processes

_FSID = "1ab00000-0000-4000-8000-00000000ce94"


class Ceph:
    def __init__(self, directory: Path, hub: Hub, processes: Processes) -> None:
        self._directory = directory
        self._hub = hub
        self._processes = processes

    def start(self) -> str:
        """Start it, unless it is running. Returns the value for the secret `ceph_key`."""
        key = self._directory / "out/key"
        self._directory.mkdir(exist_ok=True)
        cluster = sandboxed(self._directory, {"/out": key.parent}, script("ceph.sh", HUB, _FSID))
        self._processes.start("ceph", [*self._hub.enter(), *cluster], self._directory, ENVIRONMENT)
        self._processes.wait("ceph", key.exists)
        return key.read_text().strip()

    @staticmethod
    def settings() -> dict[str, object]:
        """A fleet file's `images` for this cluster."""
        return {"backend": "ceph", "ceph": {"fsid": _FSID, "monitors": [HUB]}}
