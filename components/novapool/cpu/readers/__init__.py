"""Tell the format of a CPU description and hand it to its reader."""

import hashlib
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from novapool.cpu.arm import arm_core
from novapool.cpu.description import (
    Description,
    Format,
    flag_mask,
    libvirt_arch,
    libvirt_vendor,
    parse_number,
)
from novapool.cpu.files import CpuInputError, line_at, parse_json, reading
from novapool.cpu.flags import NOT_IN_CPU_INFO
from novapool.cpu.platform import Platform
from novapool.cpu.readers import kernel, libvirt_xml, nfd

_FORMATS = (
    "the output of `virsh domcapabilities` (best), `virsh capabilities`, `cat /proc/cpuinfo` or "
    "`lscpu`, a <cpu> element, Nova's cpu_info, or Node Feature Discovery labels"
)
_XML = re.compile(r"^[ \t]*<[A-Za-z?!]", re.MULTILINE)
_JSON = re.compile(r"""^[ \t]*(\{\s*["'}]|\[\s*\{|"\{)""", re.MULTILINE)
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_WRAPPERS = ("cpu_info", "hypervisor", "hypervisors", "items", "metadata", "labels")
_REMEMBERED = 4096

_by_digest: dict[bytes, Description] = {}


def read_description(path: Path) -> Description:
    """Read a file in any supported format. Raises CpuInputError."""
    with reading(path) as text:
        digest = hashlib.sha256(text.encode()).digest()
        description = _by_digest.get(digest) or parse_description(text)
    if len(_by_digest) >= _REMEMBERED:
        _by_digest.clear()
    _by_digest[digest] = description
    return description


def parse_description(text: str) -> Description:
    """Read text in any supported format. Raises CpuInputError."""
    if "\x1b" in text:
        text = _TERMINAL_CODE.sub("", text)
    return _shared(_detect(text.replace("\xa0", " ")))


@lru_cache(maxsize=_REMEMBERED)
def _shared(description: Description) -> Description:
    """One object for each distinct CPU, so that a fleet's memory grows with its kinds of host."""
    return description


def _detect(text: str) -> Description:
    if not text.strip():
        raise CpuInputError(f"the file is empty; expected {_FORMATS}")
    if _XML.search(text):
        return libvirt_xml.read_xml(text)
    if start := _JSON.search(text):
        value, end = parse_json(text, start.start(1))
        if second := _JSON.search(text, end):
            raise CpuInputError(
                "a second JSON value starts here; keep each description in a file of its own",
                line=line_at(text, second.start(1)),
            )
        return _from_json(value)
    if nfd.PREFIX in text:
        return nfd.read_labels(nfd.labels_in_text(text))
    if description := kernel.read_kernel_text(text):
        return description
    raise CpuInputError(f"this is not a CPU description; expected {_FORMATS}")


def _from_json(value: object) -> Description:
    if isinstance(value, str) and value.lstrip().startswith("{"):
        return _from_json(parse_json(value.strip())[0])
    if isinstance(value, list):
        if len(value) != 1:
            raise CpuInputError(
                f"the JSON lists {len(value)} entries; keep each host in a file of its own"
            )
        return _from_json(value[0])
    if isinstance(value, dict):
        if "lscpu" in value:
            return kernel.read_lscpu_json(value["lscpu"])
        if "features" in value:
            return _read_cpu_info(value)
        if any(key.startswith(nfd.PREFIX) for key in value):
            return nfd.read_labels(value)
        for key in _WRAPPERS:
            if value.get(key):
                return _from_json(value[key])
        if "hypervisor_hostname" in value:
            raise CpuInputError(
                "this hypervisor has no cpu_info; Nova returns it only below microversion 2.88, "
                "so ask with `--os-compute-api-version 2.87`"
            )
    raise CpuInputError(f"this JSON is not a CPU description; expected {_FORMATS}")


def _read_cpu_info(info: Mapping[str, object]) -> Description:
    """The `cpu_info` that Nova stores for a hypervisor."""
    features = info["features"]
    if not isinstance(features, list):
        raise CpuInputError("`features` in cpu_info must be a list of flag names")
    model = _string(info, "model")
    if not features and not model:
        raise CpuInputError("this cpu_info names no model and no features")
    arch, vendor = libvirt_arch(_string(info, "arch") or "x86_64"), _string(info, "vendor")
    width = info.get("maxphysaddr")
    bits = width.get("bits") if isinstance(width, dict) else None
    return Description(
        Format.cpu_info,
        arch,
        libvirt_vendor(vendor),
        model=model,
        present=flag_mask(features),
        hidden=NOT_IN_CPU_INFO,
        platform=Platform(
            address_bits=parse_number(str(bits or ""), "address width"),
            arm=arm_core(vendor, model) if arch == "aarch64" else None,
        ),
    )


def _string(info: Mapping[str, object], key: str) -> str | None:
    value = info.get(key)
    if value is not None and not isinstance(value, str):
        raise CpuInputError(f"`{key}` in cpu_info must be a string")
    return (value or "").strip() or None
