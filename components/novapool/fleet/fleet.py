"""A fleet: the validated file, its hosts' CPUs, and where each value was written."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from novapool.cpu import Catalogues, HostCpu
from novapool.fleet.control_plane import ControlPlane
from novapool.fleet.document import Document, KeyPath
from novapool.fleet.errors import Location
from novapool.fleet.hosts import Host
from novapool.fleet.model import as_data, is_output
from novapool.fleet.releases import Release, find_release
from novapool.fleet.schema import DEFAULT_NAME, FleetFile
from novapool.fleet.validation import validate

ByPath = dict[tuple[str | int, ...], object]


@dataclass(frozen=True)
class Sources:
    """The documents that a fleet was read from."""

    fleet: Document
    hosts: Document | None = None

    def locate(self, path: KeyPath) -> Location:
        if self.hosts and path and path[0] == "hosts":
            return self.hosts.locate(path[1:])
        return self.fleet.locate(path)


@dataclass(frozen=True)
class Fleet:
    spec: FleetFile
    cpus: Mapping[str, HostCpu]
    """By host name, for the hosts that have facts. Equal CPUs are one object."""
    catalogues: Catalogues
    sources: Sources
    outputs: ByPath = field(default_factory=dict)
    """The endpoints that are Pulumi Outputs. `spec` has a stand-in for each."""
    rule_files: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    """What each file under `rules` defines, by its path."""
    folder: Path = Path()
    hosts_folder: Path = Path()
    """What the paths in the fleet, and those in its hosts, are relative to."""

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def hosts(self) -> Mapping[str, Host]:
        return self.spec.hosts

    @property
    def release(self) -> Release:
        return find_release(self.spec.openstack_release)

    @property
    def operations_namespace(self) -> str:
        """For the Lease and a campaign's record. A fleet without pods has none of its own."""
        return self.namespace if self.manages_pods else "default"

    @property
    def namespace(self) -> str:
        default = DEFAULT_NAME if self.name == DEFAULT_NAME else f"{DEFAULT_NAME}-{self.name}"
        return self.spec.kubernetes.namespace or default

    @property
    def manages_pods(self) -> bool:
        """False where the fleet is aggregates only."""
        return self.spec.manage_pods != ("none",)

    @property
    def can_deploy_pods(self) -> bool:
        """False also for a file that is only there to be checked, as `up` needs a control plane."""
        plane = self.spec.control_plane
        return self.manages_pods and None not in (plane.message_bus, plane.keystone)

    def node_name(self, host: str) -> str:
        """The host's Kubernetes Node. A kubelet registers its host name in lower case."""
        return self.spec.hosts[host].node or host.lower()

    def service_name(self, host: str) -> str:
        """The name that Nova knows the host by, in services and aggregates."""
        return self.spec.hosts[host].service or host

    def locate(self, *path: str | int) -> Location:
        return self.sources.locate(path)

    def with_stand_ins(self) -> "Fleet":
        """Moves each Output to `outputs`, and puts a name that never resolves in its place."""
        outputs: ByPath = {}
        names: dict[int, str] = {}

        def stand_in(path: KeyPath, value: Any) -> Any:
            if not is_output(value):
                return value
            outputs[tuple(path)] = value
            # Rules compare cells' buses, so one Output has one name, and two have two.
            own_name = re.sub(r"[^A-Za-z0-9]", "-", "-".join(map(str, path[1:])))
            host = f"{names.setdefault(id(value), own_name)}.output.invalid"
            return host if isinstance(path[-1], int) else f"https://{host}"

        data = _replaced(as_data(self.spec.control_plane), ("control_plane",), stand_in)
        return self._with_control_plane(data, outputs) if outputs else self

    def with_endpoints(self, values: ByPath) -> "Fleet":
        """Puts these values in place of their stand-ins. Raises FleetError for an invalid one."""
        data = _replaced(as_data(self.spec.control_plane), ("control_plane",), values.get)
        left = {path: output for path, output in self.outputs.items() if path not in values}
        return self._with_control_plane(data, left)

    def _with_control_plane(self, data: Any, outputs: ByPath) -> "Fleet":
        keys = validate(dict[str, ControlPlane], {"control_plane": data}, self.sources.locate)
        return replace(self, spec=self.spec.model_copy(update=keys), outputs=outputs)


def _replaced(data: Any, path: tuple[str | int, ...], new: Callable[[Any, Any], Any]) -> Any:
    """`data` with `new(path, value)` in place of each value."""
    if isinstance(data, dict):
        return {key: _replaced(value, (*path, key), new) for key, value in data.items()}
    if isinstance(data, list):
        items = (new((*path, index), item) for index, item in enumerate(data))
        # One Output may hold all of a message bus's hosts.
        return [one for item in items for one in (item if type(item) in (list, tuple) else [item])]
    return new(path, data)
