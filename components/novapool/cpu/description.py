"""What one file says about a CPU, before any catalogue is applied."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple


class Format(StrEnum):
    """The formats that are read, best evidence first."""

    domcapabilities = "domcapabilities"
    hypervisor_cpu = "hypervisor-cpu"
    capabilities = "capabilities"
    host_cpu = "host-cpu"
    guest_cpu = "guest-cpu"
    cpu_info = "nova-cpu-info"
    cpuinfo = "proc-cpuinfo"
    lscpu = "lscpu"
    nfd = "nfd-labels"

    @property
    def shows_hypervisor(self) -> bool:
        """Whether it describes what KVM offers to guests, as opposed to the host's own CPU."""
        return self in (Format.domcapabilities, Format.hypervisor_cpu)


class Signature(NamedTuple):
    family: int
    model: int
    stepping: int


class QemuModel(NamedTuple):
    """QEMU's opinion of a named model on one host."""

    name: str
    usable: bool | None
    blockers: int
    """Empty for an unusable model before libvirt 10.9, which does not print them."""


@dataclass(frozen=True, slots=True)
class Description:
    """The CPU content of a file. Flag sets are masks (see `flags`)."""

    format: Format
    arch: str
    vendor: str | None = None
    family_model: tuple[int, int] | None = None
    stepping: int | None = None
    microcode: str | None = None
    model: str | None = None
    present: int = 0
    """Flags that it has besides those of `model`."""
    disabled: int = 0
    """Flags of `model` that it lacks."""
    hidden: int = 0
    """Flags that it may have although the file does not show them."""
    qemu_models: tuple[QemuModel, ...] = field(default=(), hash=False, repr=False)
