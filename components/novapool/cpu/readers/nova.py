"""The `cpu_info` that Nova stores for a hypervisor."""

from collections.abc import Mapping

from novapool.cpu import families
from novapool.cpu.description import Description, Format
from novapool.cpu.errors import CpuInputError
from novapool.cpu.readers import fields
from novapool.cpu.spelling import libvirt_arch, libvirt_vendor


def read_cpu_info(info: Mapping[str, object]) -> Description:
    features = info["features"]
    if not isinstance(features, list):
        raise CpuInputError("`features` in cpu_info must be a list of flag names")
    model = _text(info, "model")
    if not features and not model:
        raise CpuInputError("this cpu_info names no model and no features")
    return Description(
        Format.cpu_info,
        libvirt_arch(_text(info, "arch") or "x86_64"),
        libvirt_vendor(_text(info, "vendor")),
        model=model,
        present=fields.flag_mask(features),
        hidden=families.NOT_IN_CPU_INFO,
    )


def _text(info: Mapping[str, object], key: str) -> str | None:
    value = info.get(key)
    if value is not None and not isinstance(value, str):
        raise CpuInputError(f"`{key}` in cpu_info must be a string")
    return (value or "").strip() or None
