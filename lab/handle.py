"""`Lab`: what tests and commands use to start, change and stop a lab."""

import json
import os
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Self

from openstack.connection import Connection

from lab import environment, tools
from lab.cloud import config, databases
from lab.cloud.services import IMAGE_ID, Cloud
from lab.cluster import nodes
from lab.cluster.control_plane import ControlPlane
from lab.errors import LabError, LostServiceError, log_tail
from lab.ports import Ports
from lab.processes import Processes
from lab.pulumi_home import pulumi_settings
from lab.tools.pulumi import default_engine

if TYPE_CHECKING:
    from kubernetes.client import ApiClient

_PORTS = "lab-ports.json"
_STARTED = "started"


class Lab:
    """A running lab. All that it knows is in its directory, so any process can attach to it."""

    tools = tools
    image_id = IMAGE_ID

    def __init__(self, directory: Path) -> None:
        self.directory = directory.resolve()
        self._ports = Ports(**json.loads((self.directory / _PORTS).read_text()))
        self._processes = Processes(self.directory)
        self._cluster = ControlPlane(self.directory / "kubernetes", self._ports, self._processes)
        self._cloud = Cloud(self.directory / "openstack", self._ports, self._processes)
        self.kubeconfig = self._cluster.kubeconfig
        self.clouds_yaml = self._cloud.clouds_yaml

    @classmethod
    def start(cls, directory: Path) -> Self:
        """Start an empty lab in a directory that is new, empty or a stopped lab's."""
        tools.kubernetes_bin()
        databases.template()
        claim(directory)
        return cls(directory)._launch()

    @classmethod
    def attach(cls, directory: Path) -> Self:
        if not (directory / _STARTED).exists() or not (directory / _PORTS).exists():
            raise LabError(
                f"No lab is running in {directory}. "
                f"Start one with `python -m lab up --dir {directory}`."
            )
        lab = cls(directory)
        lab._check_processes()
        return lab

    def stop(self) -> None:
        """End the lab's processes. Its directory stays, for the logs."""
        stop_lab(self.directory)

    def kubernetes(self) -> "ApiClient":
        from kubernetes.config import new_client_from_config  # takes a second or more

        client: ApiClient = new_client_from_config(str(self.kubeconfig))  # type: ignore[no-untyped-call]
        return client

    def openstack(self) -> Connection:
        """A new connection as the administrator."""
        return self._cloud.connect()

    def os_environment(self) -> dict[str, str]:
        """The administrator's OS_* variables, for use in place of OS_CLOUD and clouds.yaml."""
        settings = config.credentials(self._ports)
        settings |= {"region_name": config.REGION, "identity_api_version": "3"}
        return {f"OS_{name.upper()}": value for name, value in settings.items()}

    def pulumi_environment(
        self, engine: str | None = None, state: Path | None = None
    ) -> dict[str, str]:
        """A whole environment for a subprocess, in which only this lab can be reached."""
        inherited = environment.isolated()
        path = [*map(str, self.programs(engine)), inherited.get("PATH", os.defpath)]
        return inherited | self.settings(engine, state) | {"PATH": os.pathsep.join(path)}

    def programs(self, engine: str | None = None) -> list[Path]:
        """The directories that hold this Python, the engine's `pulumi`, and `kubectl`."""
        pulumi = tools.pulumi_bin(engine or default_engine())
        return [Path(sys.executable).parent, tools.kubernetes_bin(), pulumi]

    def settings(self, engine: str | None = None, state: Path | None = None) -> dict[str, str]:
        """The variables that point Pulumi, kubectl and OpenStack's clients at this lab."""
        state = state or self.directory / f"state-{engine or default_engine()}"
        return pulumi_settings(self.directory / "pulumi", state.absolute()) | {
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.directory / "kubectl"),
            "OS_CLIENT_CONFIG_FILE": str(self.clouds_yaml),
            "OS_CLOUD": "lab",
        }

    def add_nodes(
        self, names: Iterable[str], labels: Mapping[str, str] | None = None, real_size: bool = False
    ) -> None:
        """Make these Nodes exist, be Ready and carry the labels.

        With `real_size` they also have the labels, conditions and images of a working node.
        """
        nodes.add_nodes(self._cluster.api(), names, labels or {}, real_size)

    def remove_node(self, name: str) -> None:
        """Delete a Node, if it exists, and wait for its pods to go."""
        nodes.remove_node(self._cluster.api(), name)

    def set_node_ready(self, name: str, ready: bool) -> None:
        """Set a Node's condition and taints, and wait for its pods' readiness to follow."""
        nodes.set_node_ready(self._cluster.api(), name, ready)

    def register_computes(self, names: Iterable[str], record_only: bool = False) -> None:
        """Give each host a service, a compute node, a resource provider and a cell mapping.

        A record-only host is quicker to make and can join aggregates, but takes no server until
        it is registered again in full.
        """
        self._cloud.register_computes(names, record_only)

    def fill_aggregates(self, members: Mapping[str, Sequence[str]]) -> None:
        """Put hosts that are in no aggregate into these, in Nova's database and in Placement."""
        self._cloud.fill_aggregates(members)

    def pause(self, service: str) -> ExitStack:
        """Have "nova" or "kube-apiserver" refuse connections, until `resume` or a `with` ends."""
        self._pausable(service).pause()
        resumption = ExitStack()
        resumption.callback(self.resume, service)
        return resumption

    def resume(self, service: str) -> None:
        self._pausable(service).resume()

    def _launch(self) -> Self:
        try:
            self._start_services()
            self._check_processes()
        except BaseException:
            self.stop()
            raise
        (self.directory / _STARTED).touch()
        return self

    def _start_services(self) -> None:
        with ThreadPoolExecutor() as pool:
            for half in [pool.submit(self._cluster.start), pool.submit(self._cloud.start)]:
                half.result()

    def _pausable(self, service: str) -> Cloud | ControlPlane:
        if service not in ("nova", "kube-apiserver"):
            raise LabError(f"Only nova and kube-apiserver can be paused, not {service!r}.")
        return self._cloud if service == "nova" else self._cluster

    def _check_processes(self) -> None:
        for name in self._processes.recorded():
            if not self._processes.running(name):
                tail = log_tail(self._processes.log(name))
                raise LostServiceError(f"The lab in {self.directory} has lost {name}. {tail}")


def stop_lab(directory: Path) -> None:
    """End whatever is left of a lab, also of one that is too broken to attach to."""
    if (directory / _PORTS).exists():
        (directory / _STARTED).unlink(missing_ok=True)
        Processes(directory).stop_all()


def claim(directory: Path) -> None:
    """Empty the directory, provided that all it holds is a stopped lab, and choose ports."""
    if (directory / _PORTS).exists():
        processes = Processes(directory)
        if any(processes.running(name) for name in processes.recorded()):
            raise LabError(
                f"A lab has processes in {directory}. "
                f"Stop them with `python -m lab down --dir {directory}`."
            )
        shutil.rmtree(directory.resolve())
    elif directory.exists() and any(directory.iterdir()):
        raise LabError(f"{directory} holds files that are not a lab's. Choose an empty directory.")
    directory.resolve().mkdir(mode=0o700, parents=True, exist_ok=True)
    (directory / _PORTS).write_text(json.dumps(asdict(Ports.free()), indent=2))
