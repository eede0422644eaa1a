"""A fleet: the models that declare it, and its loaders."""

# Pyright takes from here only the names with `as`. It takes all of them from `novapool`.
# mypy: implicit-reexport
# ruff: noqa: F401

from novapool.fleet.backends import CephImages, Lvm
from novapool.fleet.control_plane import (
    ControlPlane,
    Keystone,
    MessageBus,
    ServiceEndpoint,
    ServiceWithUser,
)
from novapool.fleet.errors import FleetError, Location, Problem
from novapool.fleet.features.capacity import (
    AllocationRatios,
    CpuPinning,
    Inventory,
    Numa,
    Physnet,
    Provider,
    Reserved,
)
from novapool.fleet.features.consoles import SerialConsole, Spice, Vnc
from novapool.fleet.features.devices import AddressPattern, MdevType, Pci, PciAlias, PciDevice, Vgpu
from novapool.fleet.features.guests import (
    ConfigDrive,
    Emulation,
    Firmware,
    Vendordata,
    Virtio,
    Vtpm,
)
from novapool.fleet.features.memory import (
    FileBackedMemory,
    HugePages,
    PmemNamespaces,
    ReservedPages,
    Sev,
    Vpmem,
)
from novapool.fleet.features.service import HostBoot, ImageCache, LiveMigration, Notifications
from novapool.fleet.fleet import Fleet as Fleet
from novapool.fleet.hosts import Host, NfdCpu, Versions
from novapool.fleet.load import fleet_from_data as fleet_from_data
from novapool.fleet.load import load_fleet as load_fleet
from novapool.fleet.network import NetworkAgent
from novapool.fleet.pod import Amounts, ExtraMount, PodSettings, Resources, Toleration
from novapool.fleet.runtime import (
    ArmImages,
    Certificates,
    CertManager,
    ContainerImages,
    Issuer,
    Kubernetes,
    LibvirtSettings,
    Ssh,
    Timeouts,
)
from novapool.fleet.schema import (
    Acknowledgement,
    Discovery,
    Flavor,
    FleetSpec,
    Group,
    LibvirtPods,
    NamedAggregate,
    Pool,
    Waiver,
    Zones,
)
from novapool.fleet.settings import EarlierSettings, RolloutSettings, Settings
from novapool.fleet.storage import CephVolumes, Encryption, Images, Volumes
