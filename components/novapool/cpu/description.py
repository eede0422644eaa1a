"""What one file says about a CPU, in libvirt's spelling and before any catalogue is applied."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

from novapool.cpu.files import MAX_NAMES, CpuInputError
from novapool.cpu.flags import mask
from novapool.cpu.platform import UNKNOWN_PLATFORM, Platform


class Format(StrEnum):
    """The formats that are read, best evidence first."""

    domcapabilities = "domcapabilities"
    hypervisor_cpu = "hypervisor-cpu"
    kubevirt = "kubevirt-labels"
    capabilities = "capabilities"
    host_cpu = "host-cpu"
    guest_cpu = "guest-cpu"
    cpu_info = "nova-cpu-info"
    cpuinfo = "proc-cpuinfo"
    lscpu = "lscpu"
    ironic = "ironic-inventory"
    ansible = "ansible-facts"
    nfd = "nfd-labels"

    @property
    def shows_hypervisor(self) -> bool:
        """Whether it describes what KVM offers to guests, as opposed to the host's own CPU."""
        return self in (Format.domcapabilities, Format.hypervisor_cpu, Format.kubevirt)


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
    platform: Platform = field(default=UNKNOWN_PLATFORM, repr=False)
    beside: tuple["Description", ...] = ()
    """The other descriptions in the same file."""


def together(found: Sequence[Description]) -> Description:
    return replace(found[0], beside=tuple(found[1:])) if found[1:] else found[0]


# The kernel's flags that libvirt spells in another way than with `-` for `_`.
_IRREGULAR = {
    "dts": "ds",
    "pclmulqdq": "pclmuldq",
    "sse3": "pni",
    "sse4_1": "sse4.1",
    "sse4_2": "sse4.2",
    "tsc_deadline_timer": "tsc-deadline",
    "cr8_legacy": "cr8legacy",
    "cqm": "cmt",
    "cqm_mbm_total": "mbm_total",
    "cqm_mbm_local": "mbm_local",
    "pausefilter": "pause-filter",
    "avx512_vbmi2": "avx512vbmi2",
    "avx512_vnni": "avx512vnni",
    "avx512_bitalg": "avx512bitalg",
    "sgx_lc": "sgxlc",
    "tsxldtrk": "tsx-ldtrk",
    "ibt": "cet-ibt",
    "user_shstk": "cet-ss",
    "intel_stibp": "stibp",
    "rng": "xstore",
    "rng_en": "xstore-en",
    "ace": "xcrypt",
    "ace_en": "xcrypt-en",
}
_KEEP_UNDERSCORE = frozenset(
    "lahf_lm ds_cpl fxsr_opt tsc_adjust cmp_legacy nodeid_msr perfctr_core perfctr_nb".split()  # noqa: SIM905
)
_VENDORS = {
    "genuineintel": "Intel",
    "intel": "Intel",
    "authenticamd": "AMD",
    "amd": "AMD",
    "hygongenuine": "Hygon",
    "hygon": "Hygon",
    "centaurhauls": "Zhaoxin CentaurHauls",
}
_ARCHES = {"amd64": "x86_64", "x86-64": "x86_64", "arm64": "aarch64"}

X86_ARCHES = ("x86_64", "i686")


def libvirt_flag(kernel_flag: str) -> str:
    if kernel_flag in _KEEP_UNDERSCORE:
        return kernel_flag
    return _IRREGULAR.get(kernel_flag) or kernel_flag.replace("_", "-")


def libvirt_vendor(name: str | None) -> str | None:
    name = unicodedata.normalize("NFKC", name or "").strip()
    if name.lower() in ("", "unknown", "vendorunknown"):
        return None
    return _VENDORS.get(squeezed(name), name)


def is_cut_name(value: str | None) -> bool:
    """Whether it is only the beginning of a vendor, an architecture or `true`."""
    text, whole = (value or "").lower(), {*_VENDORS, *_ARCHES, "arm", "x86_64", "aarch64", "true"}
    return bool(text) and text not in whole and any(name.startswith(text) for name in whole)


def libvirt_arch(name: str) -> str:
    name = name.strip().lower()
    return _ARCHES.get(name, name)


def squeezed(name: str) -> str:
    """A name without its case and punctuation, which is where most misspellings lie."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


def is_versioned(model: str) -> bool:
    return re.search(r"-v\d+$", model, re.IGNORECASE) is not None


_FLAG = re.compile(r"[a-z0-9][a-z0-9_.+-]{0,63}")


def check_count(flags: Collection[object]) -> None:
    if len(flags) > MAX_NAMES:
        raise CpuInputError(f"the file lists more than {MAX_NAMES:,} flags for one CPU")


def flag_names(raw: Collection[object]) -> list[str]:
    check_count(raw)
    cleaned = [flag.strip().lower() if isinstance(flag, str) else "" for flag in raw]
    for given, name in zip(raw, cleaned, strict=True):
        if not _FLAG.fullmatch(name):
            raise CpuInputError(f"{given!r:.80} is not the name of a CPU flag")
    return cleaned


def flag_mask(raw: Collection[object]) -> int:
    return mask(flag_names(raw))


def parse_number(value: str | None, what: str) -> int | None:
    """A decimal or 0x number. None where it is left out, or the source says it has none."""
    text = (value or "").strip().lower()
    if text in ("", "unknown", "-"):
        return None
    if not re.fullmatch(r"[0-9]{1,20}|0x[0-9a-f]{1,16}", text):
        raise CpuInputError(f"the {what} {text!r:.80} is not a number")
    return int(text, 16 if text.startswith("0x") else 10)


def parse_family_model(family: str | None, model: str | None) -> tuple[int, int] | None:
    numbers = parse_number(family, "CPU family"), parse_number(model, "CPU model number")
    return None if numbers[0] is None or numbers[1] is None else (numbers[0], numbers[1])


def parse_microcode(value: str | None) -> str | None:
    """A revision in the kernel's hexadecimal form. libvirt prints it in decimal."""
    revision = parse_number(value, "microcode version")
    return hex(revision) if revision else None
