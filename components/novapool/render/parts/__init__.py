"""The parts of a nova-compute pod. Each is a function from a pool to the Part that it adds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from novapool.fleet.nova_options.written import FromSecret
from novapool.fleet.raw_conf import Place
from novapool.fleet.settings import Settings
from novapool.node import layout
from novapool.render.ini import Options
from novapool.render.objects import Mount
from novapool.render.workload import ContainerSpec

NodeStep = Mapping[str, Any]


def step(module: str, **arguments: Any) -> NodeStep:
    """A call of `run(pod, **arguments)` in this module of novapool.node."""
    return {"step": module, **arguments}


def address_step(
    settings: Settings, key: str, interface: str | None, options: Mapping[str, Sequence[str]]
) -> NodeStep:
    """Sets these options, by section, to the node's address on the interface that `key` names."""
    version = settings.live_migration_ip_version
    return step("address", setting=key, interface=interface, ip_version=version, options=options)


def run_phase(name: str) -> list[str]:
    """The command that runs one phase's steps."""
    return ["python3", "-B", "-m", layout.PACKAGE, name]


class Sidecar(NamedTuple):
    """A container beside nova-compute. Its steps are the phase that has its name."""

    container: ContainerSpec
    steps: Sequence[NodeStep]


@dataclass(frozen=True)
class Part:
    options: Options = field(default_factory=dict)
    """For nova.conf."""
    files: Mapping[str, str] = field(default_factory=dict)
    """For the ConfigMap."""
    secret_options: Mapping[Place, FromSecret] = field(default_factory=dict)
    secret_files: Mapping[str, str] = field(default_factory=dict)
    """Keys of the Secret, and the name of the secret that each holds."""
    mounts: Sequence[Mount] = ()
    prepare: Sequence[NodeStep] = ()
    """Run in the init container, which can read its Node but none of the node's files."""
    start: Sequence[NodeStep] = ()
    """Run as root before each start of nova-compute, with the host's lock held."""
    ready: Sequence[NodeStep] = ()
    """Run by the readiness probe."""
    alive: Sequence[NodeStep] = ()
    """Run by the liveness probe: only what a restart would cure."""
    sidecars: Sequence[Sidecar] = ()
