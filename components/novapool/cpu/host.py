"""A host's CPU: its descriptions put together and read with its libvirt's catalogue."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from novapool.base.data import grouped, union
from novapool.cpu.catalogue import Catalogue, Catalogues, CpuModel, LibvirtRelease, parse_release
from novapool.cpu.description import X86_ARCHES, Description, Format, QemuModel, Signature
from novapool.cpu.files import CpuInputError, CpuInputErrors
from novapool.cpu.flags import (
    AMD_MITIGATIONS,
    ARCH_CAPABILITIES,
    DROPPED_FROM_MODELS,
    EVERY_FLAG,
    HOST_ONLY,
    HYPERVISOR,
    NOTHING_KNOWN,
    TSX,
    X86_64,
    Bounds,
    either,
    mask,
    names,
)
from novapool.cpu.platform import UNKNOWN_PLATFORM, Platform, merged
from novapool.cpu.readers import read_description

# From this release libvirt asks QEMU whether a model is usable before it compares flags.
_ASKS_QEMU_SINCE = (10, 9)
_NAMED_BY_LIBVIRT = (Format.capabilities, Format.host_cpu, Format.cpu_info)
# Haswell can show TSX in CPUID, but libvirt hides it on the steppings where it is faulty.
_BROKEN_TSX = ((6, 60), (6, 63), (6, 69), (6, 70))

_FORMAT_SUFFIX = re.compile(r"\.(?:domcapabilities|capabilities|cpuinfo|lscpu|labels)(?:\.\w+)?$")


class View(NamedTuple):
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
    platform: Platform = field(default=UNKNOWN_PLATFORM, repr=False)
    """Of all the descriptions together, which keep none of their own. It names no group."""
    named_after: "HostCpu | None" = field(default=None, repr=False, compare=False)
    """The CPU without KubeVirt's labels, so that installing KubeVirt renames no group."""

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.descriptions, self.views, self.platform))

    @property
    def is_x86(self) -> bool:
        return self.arch in X86_ARCHES

    @property
    def formats(self) -> tuple[Format, ...]:
        return tuple(description.format for description in self.descriptions)

    @cached_property
    def catalogues_read(self) -> tuple[Catalogue, ...]:
        return tuple(view.catalogue for view in self.views)

    @cached_property
    def own(self) -> Bounds:
        return either(view.own for view in self.views)

    @cached_property
    def offered(self) -> Bounds:
        return either(view.offered for view in self.views)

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
        listing = (d for d in self.descriptions if d.format is not Format.kubevirt)
        return {m.name.lower(): m for d in listing for m in d.qemu_models}

    @cached_property
    def qemu_opinions(self) -> dict[str, QemuModel]:
        """Also KubeVirt's usable models, which do not show what names the host's libvirt knows."""
        return {m.name.lower(): m for d in self.descriptions[::-1] for m in d.qemu_models}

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
        if self.named_after:
            return self.named_after.group_name
        prefix = _slug(self.vendor or "x86") if self.is_x86 else _slug(self.arch)
        if self.signature:
            return "-".join([prefix, *map(str, self.signature)])
        # Which of these flags a file implies depends on the libvirt release that reads it.
        unstable = names(DROPPED_FROM_MODELS)
        words = sorted(f for f in self.features if f not in unstable and not f.startswith("vmx-"))
        if not self.is_x86:
            words += [self.vendor or "", next((d.model for d in self.descriptions if d.model), "")]
        return f"{prefix}-f{hashlib.sha256(' '.join(words).encode()).hexdigest()[:8]}"

    def definition(self, model: str, view: View) -> CpuModel | None:
        return self.catalogues.definition(model, view.catalogue)

    def model_flags(self, model: str) -> Bounds:
        """What a model's name stands for on this host."""
        return _model_flags(model, self.catalogues_read, self.catalogues)


@lru_cache(maxsize=4096)
def _model_flags(model: str, read: tuple[Catalogue, ...], catalogues: Catalogues) -> Bounds:
    found = (catalogues.definition(model, catalogue) for catalogue in read)
    return either(Bounds(m.features, m.features) if m else NOTHING_KNOWN for m in found)


def identify(
    descriptions: Sequence[Description], libvirt: str | None, catalogues: Catalogues
) -> HostCpu:
    """Put one host's descriptions together. Raises CpuInputError if they contradict each other."""
    release = parse_release(libvirt) if libvirt else None
    return _identify(frozenset(descriptions), release, catalogues)


def identify_files(
    hosts: Mapping[str, Sequence[Path]], libvirt: str | None, catalogues: Catalogues
) -> dict[str, HostCpu]:
    """Identify each host from its files. The CpuInputError names every host's first fault."""
    found, problems = {}, []
    for name, files in hosts.items():
        try:
            found[name] = identify([read_description(path) for path in files], libvirt, catalogues)
        except CpuInputError as error:
            problems.append(error)
    if problems:
        raise CpuInputErrors(problems)
    return found


def files_by_host(files: Sequence[Path]) -> dict[str, list[Path]]:
    """Files by the name of their host: the shortest form of their path that tells them apart."""
    distinct = dict.fromkeys(files)
    by_stem = grouped((Path(_FORMAT_SUFFIX.sub("", str(path))), path) for path in distinct)
    short = len({stem.name for stem in by_stem}) == len(by_stem)
    return {stem.name if short else str(stem): paths for stem, paths in by_stem.items()}


@lru_cache(maxsize=4096)
def _identify(
    given: frozenset[Description], release: LibvirtRelease | None, catalogues: Catalogues
) -> HostCpu:
    if not given:
        raise CpuInputError("no description of the CPU is given")
    each_alone = {replace(d, beside=()) for file in given for d in (file, *file.beside)}
    ranked = sorted(each_alone, key=_rank)
    others = frozenset(d for d in ranked if d.format is not Format.kubevirt)
    found = tuple(dict.fromkeys(replace(each, platform=UNKNOWN_PLATFORM) for each in ranked))
    arch, platform = _agreed(found, "arch", "architecture"), merged([d.platform for d in ranked])
    # Tools name an Arm vendor in different ways, and `merged` has compared its number.
    vendors = [d for d in found if d.vendor][:1] if platform.arm else found
    vendor = _agreed(vendors, "vendor", "vendor")
    numbers = _agreed(found, "family_model", "family and model")
    stepping = _agreed(found, "stepping", "stepping")
    formats = [description.format for description in found]
    if repeated := next((format for format in formats if formats.count(format) > 1), None):
        raise CpuInputError(f"two {repeated} descriptions of one host differ; keep the newer one")
    around = catalogues.around(release)
    return HostCpu(
        arch,
        vendor,
        Signature(numbers[0], numbers[1], stepping) if numbers and stepping is not None else None,
        next((description.microcode for description in found if description.microcode), None),
        found,
        tuple(_view(found, vendor, release, catalogue, catalogues) for catalogue in around),
        release is None or around[0].release in (None, release),
        catalogues,
        platform,
        _identify(others, release, catalogues) if 0 < len(others) < len(ranked) else None,
    )


def _rank(description: Description) -> tuple[int, str]:
    """Best evidence first. Two files of one format are the answers for two machine types."""
    machines = (domain.machine or "" for domain in description.platform.domains)
    return list(Format).index(description.format), next(machines, "")


def _agreed(found: Sequence[Description], key: str, what: str) -> Any:
    stated = {getattr(description, key): description.format for description in found}
    stated.pop(None, None)
    if len(stated) > 1:
        claims = " but ".join(f"{format} says {value}" for value, format in stated.items())
        raise CpuInputError(f"the descriptions are not of one host: for the {what}, {claims}")
    return next(iter(stated), None)


def _view(
    found: Sequence[Description],
    vendor: str | None,
    release: LibvirtRelease | None,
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
            known |= union(model.blockers for model in description.qemu_models)
    if found[0].arch in X86_ARCHES:
        own, offered = (
            _narrow(own, _host_behind(offered)),
            _narrow(offered, _offered_by(own, vendor, catalogue.vmx_details)),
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
            sure |= X86_64
            hidden |= EVERY_FLAG & ~description.disabled
    if not description.model and description.family_model in _BROKEN_TSX:
        sure, hidden = sure & ~TSX, hidden | sure & TSX
    return Bounds(sure, sure | hidden)


def _narrow(better: Bounds, other: Bounds) -> Bounds:
    """Let `other` settle only what `better` leaves open."""
    sure = better.sure | other.sure & better.possible
    return Bounds(sure, sure | better.possible & other.possible)


def _slug(name: str) -> str:
    words = re.findall(r"[a-z0-9]+", name.lower())
    return words[0][:20] if words else "x86"


# A host's own CPU and the one that KVM offers differ both ways. KVM withholds flags that it or QEMU
# cannot virtualise, and adds flags that it emulates. So one side only gives bounds on the other.

# Instructions and paging modes that every KVM in use hands on when the host has them.
_PASSED_ON = X86_64 | mask(
    "vme pni ssse3 sse4.1 sse4.2 sse4a cx16 lahf_lm popcnt abm aes pclmuldq movbe xsave avx "
    "f16c fma fma4 xop tbm rdrand rdseed adx bmi1 bmi2 avx2 erms fsgsbase smep smap pdpe1gb "
    "3dnow 3dnowext 3dnowprefetch mmxext fxsr_opt misalignsse cr8legacy osvw x2apic "
    "clflushopt clwb sha-ni avx512f avx512cd avx512dq avx512bw avx512vl avx512er avx512pf"
)
_PASSED_ON_BY_INTEL = mask("rdtscp pcid invpcid hle rtm mpx tsc-deadline")

# A processor does not run a KVM older than itself. Each entry has flags that date a processor
# (to 2015 or later, and to 2019 or later) and the flags that KVM had learnt by then.
_PASSED_ON_BY_AGE = (
    (mask("xsavec"), mask("arat xsaveopt xsavec xgetbv1")),
    (
        mask("avx512vnni gfni wbnoinvd"),
        mask(
            "arat rdtscp tsc_adjust spec-ctrl ssbd ibpb avx512vnni avx512ifma avx512vbmi "
            "avx512vbmi2 avx512bitalg avx512-vpopcntdq gfni vaes vpclmulqdq"
        ),
    ),
)

# KVM can offer these on a host that does not show them. It also gives each vendor's
# speculation controls under the other vendor's names.
_EMULATED = (
    ARCH_CAPABILITIES
    | AMD_MITIGATIONS
    | mask("x2apic tsc-deadline tsc_adjust arat umip arch-capabilities null-sel-clr-base")
)
_EMULATED_ON_AMD = mask("spec-ctrl stibp ssbd cmp_legacy topoext no-nested-data-bp")


def _offered_by(host: Bounds, vendor: str | None, vmx_details: int) -> Bounds:
    """Bounds on the hypervisor CPU, from bounds on the host CPU."""
    passed, added = _PASSED_ON, _EMULATED
    if vendor == "Intel":
        passed |= _PASSED_ON_BY_INTEL
    else:
        added |= _EMULATED_ON_AMD
    for marks, learnt in _PASSED_ON_BY_AGE:
        if host.sure & marks:
            passed |= learnt
    # libvirt reads the vmx-* bits from registers that it cannot always reach.
    for parent, children in (("vmx", vmx_details), ("svm", mask("svme-addr-chk"))):
        if host.possible & mask(parent):
            added |= children
    if host.possible & mask("avx"):
        added |= mask("xsaveopt")
    return Bounds(host.sure & passed | HYPERVISOR, host.possible & ~HOST_ONLY | added | HYPERVISOR)


def _host_behind(offered: Bounds) -> Bounds:
    """Bounds on the host CPU, from bounds on the hypervisor CPU."""
    from_hardware = (_PASSED_ON | _PASSED_ON_BY_INTEL) & ~_EMULATED
    return Bounds(offered.sure & from_hardware, EVERY_FLAG)
