"""What a host's KVM, libvirt and QEMU can do, apart from the CPU's flags.

Throughout, None or an empty collection means that no file tells. It never means "no".
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from novapool.cpu.arm import ArmCore, same_host

_T = TypeVar("_T")


class Machine(NamedTuple):
    name: str
    canonical: str
    """The versioned type that an alias such as `q35` stands for; otherwise the name again."""
    deprecated: bool = False


@dataclass(frozen=True, slots=True)
class DomainCapabilities:
    """One output of `virsh domcapabilities`, which is about one machine type.

    A path is the tags below the root, with the `name` of a mode or an enum in place of its tag:
    `cpu/host-model`, `features/sev`, `devices/graphics/type`, `os/loader/secure`.
    """

    virt_type: str | None
    machine: str | None
    """The default machine type, unless virsh was asked about another."""
    supported: Mapping[str, bool] = field(hash=False, repr=False)
    values: Mapping[str, frozenset[str]] = field(hash=False, repr=False)
    """An enum's values, the files of `os/loader`, or a text such as `features/sev/maxGuests`."""
    max_vcpus: int | None = None


@dataclass(frozen=True, slots=True)
class Platform:
    kvm: bool | None = None
    no_kvm_because: str | None = None
    """The evidence where `kvm` is False, as a clause."""
    emulator: str | None = None
    machines: tuple[Machine, ...] = ()
    """Every machine type for guests of the host's architecture. Only capabilities list them."""
    domains: tuple[DomainCapabilities, ...] = ()
    address_bits: int | None = None
    """The width of the host's physical addresses."""
    iommu: bool | None = None
    page_sizes: tuple[int, ...] = ()
    """In KiB. They are those that the CPU can use, whether or not any page is reserved."""
    arm: ArmCore | None = None

    @property
    def default_machine(self) -> str | None:
        """The versioned type of a guest whose settings name none, in libvirt's own choice."""
        preferred = (m.canonical for m in self.machines if m.name in ("pc", "virt"))
        shown = sorted(domain.machine for domain in self.domains if domain.machine)
        return next(preferred, None) or next(iter(shown), None)

    def canonical(self, machine: str) -> str | None:
        """The versioned type behind a name, if the host is known to have it."""
        listed = next((m.canonical for m in self.machines if m.name == machine), None)
        return listed or next((d.machine for d in self.domains if d.machine == machine), None)

    def has_machine(self, machine: str) -> bool | None:
        return True if self.canonical(machine) else False if self.machines else None

    def supports(self, path: str, virt_type: str = "kvm") -> bool | None:
        """Whether any described machine type has this, such as `cpu/host-model`."""
        said = [d.supported[path] for d in self._for(virt_type) if path in d.supported]
        return any(said) if said else None

    def values(self, path: str, virt_type: str = "kvm") -> frozenset[str] | None:
        """What the described machine types offer here. An empty set does mean "nothing"."""
        said = [d.values[path] for d in self._for(virt_type) if path in d.values]
        return frozenset().union(*said) if said else None

    def _for(self, virt_type: str) -> Iterable[DomainCapabilities]:
        return (domain for domain in self.domains if domain.virt_type in (virt_type, None))


UNKNOWN_PLATFORM = Platform()


def merged(platforms: Sequence[Platform]) -> Platform:
    """One host's platform, from those of its files, best evidence first."""
    # virsh describes the emulator when it is asked to, so any sign of KVM outweighs that.
    kvm = any(p.kvm for p in platforms) or _first(p.kvm for p in platforms)
    domains = (domain for platform in platforms for domain in platform.domains)
    return Platform(
        kvm,
        None if kvm else _first(p.no_kvm_because for p in platforms),
        _first(p.emulator for p in platforms),
        next((p.machines for p in platforms if p.machines), ()),
        tuple(sorted(domains, key=lambda domain: (domain.virt_type or "", domain.machine or ""))),
        _first(p.address_bits for p in platforms),
        _first(p.iommu for p in platforms),
        next((p.page_sizes for p in platforms if p.page_sizes), ()),
        same_host([p.arm for p in platforms if p.arm]),
    )


def _first(values: Iterable[_T | None]) -> _T | None:
    return next((value for value in values if value is not None), None)
