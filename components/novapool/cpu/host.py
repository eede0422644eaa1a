"""A host's CPU: its descriptions put together and read with its libvirt's catalogue."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, reduce
from operator import and_, or_
from typing import TypeVar

from novapool.cpu import families, kvm
from novapool.cpu.catalogue import Catalogue, Catalogues, Model, Release, parse_release
from novapool.cpu.description import Description, Format, QemuModel, Signature
from novapool.cpu.errors import CpuInputError
from novapool.cpu.flags import EVERY_FLAG, NOTHING_KNOWN, Bounds, mask, names
from novapool.cpu.spelling import X86_ARCHES

# From this release libvirt asks QEMU whether a model is usable before it compares flags.
_ASKS_QEMU_SINCE = (10, 9)
_NAMED_BY_LIBVIRT = (Format.capabilities, Format.host_cpu, Format.cpu_info)
# Haswell can show TSX in CPUID, but libvirt hides it on the steppings where it is faulty.
_BROKEN_TSX = ((6, 60), (6, 63), (6, 69), (6, 70))

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class View:
    """A host's flags as one catalogue reads its descriptions."""

    catalogue: Catalogue
    own: Bounds
    """The host's own CPU, as in `virsh capabilities`."""
    offered: Bounds
    """What KVM and QEMU can give a guest, as in `virsh domcapabilities`."""
    known_flags: int
    """The flag names that the host's libvirt accepts."""
    asks_qemu: bool


@dataclass(frozen=True)
class HostCpu:
    """All that is known of one kind of CPU. Make one with `identify`."""

    arch: str
    vendor: str | None
    signature: Signature | None
    microcode: str | None
    descriptions: tuple[Description, ...] = field(repr=False)
    views: tuple[View, ...] = field(repr=False)
    """One view, or two where the host's libvirt lies between two catalogues."""
    catalogue_is_exact: bool = field(repr=False)
    catalogues: Catalogues = field(repr=False)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.descriptions, self.views))

    @property
    def is_x86(self) -> bool:
        return self.arch in X86_ARCHES

    @property
    def formats(self) -> tuple[Format, ...]:
        return tuple(description.format for description in self.descriptions)

    @cached_property
    def own(self) -> Bounds:
        return _either([view.own for view in self.views])

    @cached_property
    def offered(self) -> Bounds:
        return _either([view.offered for view in self.views])

    @cached_property
    def host_model(self) -> Description | None:
        """The description of what KVM offers, if the host has one."""
        return next((d for d in self.descriptions if d.format.shows_hypervisor and d.model), None)

    @cached_property
    def reported_model(self) -> str | None:
        """The model in Nova's cpu_info. It is one that fits, and not the CPU's generation."""
        return next((d.model for d in self.descriptions if d.format in _NAMED_BY_LIBVIRT), None)

    @cached_property
    def family_model(self) -> tuple[int, int] | None:
        return next((d.family_model for d in self.descriptions if d.family_model), None)

    @cached_property
    def qemu_models(self) -> dict[str, QemuModel]:
        """QEMU's models by lower-case name. Empty without domcapabilities."""
        return {m.name.lower(): m for d in self.descriptions for m in d.qemu_models}

    @cached_property
    def features(self) -> frozenset[str]:
        """The flags that KVM offers where the facts show them, and otherwise the host's own."""
        return frozenset(names((self.offered if self.host_model else self.own).sure))

    @property
    def grouped_by_features(self) -> bool:
        return self.signature is None

    @cached_property
    def group_name(self) -> str:
        """The name of this CPU's group. Aggregates and zones carry it, so it must never change."""
        prefix = _slug(self.vendor or "x86") if self.is_x86 else _slug(self.arch)
        if self.signature:
            return "-".join([prefix, *map(str, self.signature)])
        # Which of these flags a file implies depends on the libvirt release that reads it.
        unstable = names(families.DROPPED_FROM_MODELS)
        words = sorted(f for f in self.features if f not in unstable and not f.startswith("vmx-"))
        if not self.is_x86:
            words += [self.vendor or "", next((d.model for d in self.descriptions if d.model), "")]
        return f"{prefix}-f{hashlib.sha256(' '.join(words).encode()).hexdigest()[:8]}"

    def definition(self, model: str, view: View) -> Model | None:
        return self.catalogues.definition(model, view.catalogue)

    def model_flags(self, model: str) -> Bounds:
        """What a model's name stands for on this host."""
        found = (self.definition(model, view) for view in self.views)
        return _either([Bounds(m.features, m.features) if m else NOTHING_KNOWN for m in found])


def identify(
    descriptions: Sequence[Description], libvirt: str | None, catalogues: Catalogues
) -> HostCpu:
    """Put one host's descriptions together. Raises CpuInputError if they contradict each other."""
    release = parse_release(libvirt) if libvirt else None
    return _identify(frozenset(descriptions), release, catalogues)


@lru_cache(maxsize=4096)
def _identify(
    given: frozenset[Description], release: Release | None, catalogues: Catalogues
) -> HostCpu:
    if not given:
        raise CpuInputError("no description of the CPU is given")
    found = tuple(sorted(given, key=lambda each: list(Format).index(each.format)))
    arch = _agreed("architecture", found, [each.arch for each in found]) or ""
    vendor = _agreed("vendor", found, [each.vendor for each in found])
    numbers = _agreed("family and model", found, [each.family_model for each in found])
    stepping = _agreed("stepping", found, [each.stepping for each in found])
    formats = [each.format for each in found]
    if repeated := next((each for each in formats if formats.count(each) > 1), None):
        raise CpuInputError(f"two {repeated} descriptions of one host differ; keep the newer one")
    around = catalogues.around(release)
    return HostCpu(
        arch,
        vendor,
        Signature(*numbers, stepping) if numbers and stepping is not None else None,
        next((each.microcode for each in found if each.microcode), None),
        found,
        tuple(_view(found, vendor, release, catalogue, catalogues) for catalogue in around),
        release is None or around[0].release in (None, release),
        catalogues,
    )


def _agreed(what: str, found: Sequence[Description], values: Sequence[T | None]) -> T | None:
    stated = {v: each.format for each, v in zip(found, values, strict=True) if v is not None}
    if len(stated) > 1:
        claims = " but ".join(f"{format} says {value}" for value, format in stated.items())
        raise CpuInputError(f"the descriptions are not of one host: for the {what}, {claims}")
    return next(iter(stated), None)


def _view(
    found: Sequence[Description],
    vendor: str | None,
    release: Release | None,
    catalogue: Catalogue,
    catalogues: Catalogues,
) -> View:
    own, offered, known = NOTHING_KNOWN, NOTHING_KNOWN, catalogue.flags
    for description in found:
        bounds = _expand(description, catalogue, catalogues)
        if description.format.shows_hypervisor:
            offered = _narrow(offered, bounds)
        else:
            own = _narrow(own, bounds)
        if description.model:  # libvirt wrote it, so it knows every flag in it.
            known |= bounds.sure | description.disabled
            known = reduce(or_, (model.blockers for model in description.qemu_models), known)
    if found[0].arch in X86_ARCHES:
        own, offered = (
            _narrow(own, kvm.host_behind(offered)),
            _narrow(offered, kvm.offered_by(own, vendor, catalogue.vmx_details)),
        )
    asks_qemu = release >= _ASKS_QEMU_SINCE if release else catalogue.has_compat_marks
    return View(catalogue, own, offered, known, asks_qemu)


def _expand(description: Description, catalogue: Catalogue, catalogues: Catalogues) -> Bounds:
    sure, hidden = description.present, description.hidden
    if description.model and description.arch in X86_ARCHES:
        if model := catalogues.definition(description.model, catalogue):
            sure |= model.features & ~description.disabled
        elif not (description.format is Format.cpu_info and sure & mask("fpu")):
            # The model is newer than any catalogue, and only cpu_info spells out its flags.
            sure |= families.X86_64
            hidden |= EVERY_FLAG & ~description.disabled
    if not description.model and description.family_model in _BROKEN_TSX:
        sure, hidden = sure & ~families.TSX, hidden | sure & families.TSX
    return Bounds(sure, sure | hidden)


def _narrow(better: Bounds, other: Bounds) -> Bounds:
    """Let `other` settle only what `better` leaves open."""
    sure = better.sure | other.sure & better.possible
    return Bounds(sure, sure | better.possible & other.possible)


def _either(bounds: Sequence[Bounds]) -> Bounds:
    return Bounds(
        reduce(and_, (each.sure for each in bounds)),
        reduce(or_, (each.possible for each in bounds)),
    )


def _slug(name: str) -> str:
    words = re.findall(r"[a-z0-9]+", name.lower())
    return words[0][:20] if words else "x86"
