"""The `cpu_info` that Nova stores for a hypervisor, as JSON or as its clients print it."""

import re
from collections.abc import Mapping

from novapool.cpu.arm import arm_core
from novapool.cpu.description import (
    Description,
    Format,
    flag_mask,
    is_cut_name,
    libvirt_arch,
    libvirt_vendor,
    parse_number,
)
from novapool.cpu.files import CpuInputError
from novapool.cpu.flags import NOT_IN_CPU_INFO
from novapool.cpu.platform import Platform

# The clients print a key and its value in a table, as YAML, for a shell, or as Python does.
_KEY = r"""(?:\b|cpu_info_){}\\?["']?[ \t]*[=:|][ \t]*"""
_QUOTED = r"""u?\\?["']([\w.+ -]*)\\?["']"""
_BARE = r"([\w.+-]+)(?=[ \t]*(?:[,|}]|\Z|\n(?![0-9]|[\w.+-]+$)))"
_VALUES = {
    key: re.compile(_KEY.format(key) + rf"(?:\s*{_QUOTED}|{_BARE}|(?=[,|]))", re.MULTILINE)
    for key in ("arch", "vendor", "model", "bits")
}
_FEATURES = re.compile(_KEY.format("features") + r"(?:'?\s*\[|\n *- )")
_LIST = re.compile(r"(?<=\[)[^][|]*+(?=\])|(?<=- )\S+(?:\n *- \S+)*+(?=\n *\w+:)")
_NOT_A_NAME = re.compile(r"""\bu(?=['"]\s*\w)|[\s\\'"]""")
_WRAPPED_CELL = re.compile(r"(?<! ) *+\|\n\| ++\| ")
_END_OF_LINE = re.compile(r"(?<! ) ++(?:#.*)?$", re.MULTILINE)
_OPEN_ROW = re.compile(r"^\|.*+(?<![| ])$", re.MULTILINE)
_CUT = "this cpu_info is cut short or folded; save it with `openstack hypervisor show -f json`"


def info_in_text(text: str) -> dict[str, object] | None:
    """None if the text shows no list of features."""
    text = _WRAPPED_CELL.sub("", _END_OF_LINE.sub("", text))
    starts = list(_FEATURES.finditer(text))
    if not starts:
        return None
    if len(starts) > 1:
        raise CpuInputError(f"there are {len(starts)} hypervisors here; keep each in its own file")
    if _OPEN_ROW.search(text):
        raise CpuInputError(_CUT)
    listed = _LIST.match(text, starts[0].end())
    found = {key: pattern.search(text) for key, pattern in _VALUES.items()}
    values = {key: match[1] or match[2] for key, match in found.items() if match}
    info = {key: None if value in ("None", "null") else value for key, value in values.items()}
    if not listed or not info.keys() >= {"arch", "vendor", "model"} or is_cut_name(info["vendor"]):
        raise CpuInputError(_CUT)
    names = (_NOT_A_NAME.sub("", name) for name in re.split(r",|\n *- ", listed[0]))
    features = [name for name in names if name]
    return {**info, "features": features, "maxphysaddr": {"bits": info.get("bits")}}


def read_cpu_info(info: Mapping[str, object]) -> Description:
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
