"""The identity of an Arm core, which the kernel gives in numbers, and lscpu and libvirt by name."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from novapool.cpu.files import CpuInputError

_IMPLEMENTERS = {
    "arm": 0x41,
    "broadcom": 0x42,
    "cavium": 0x43,
    "fujitsu": 0x46,
    "hisilicon": 0x48,
    "nvidia": 0x4E,
    "apm": 0x50,
    "qualcomm": 0x51,
    "marvell": 0x56,
    "apple": 0x61,
    "microsoft": 0x6D,
    "phytium": 0x70,
    "ampere": 0xC0,
}
# The cores of servers. Each has libvirt's name first, and then lscpu's where that differs.
_PARTS = {
    (0x41, 0xD03): ("cortex-a53",),
    (0x41, 0xD07): ("cortex-a57",),
    (0x41, 0xD08): ("cortex-a72",),
    (0x41, 0xD0C): ("Neoverse-N1",),
    (0x41, 0xD40): ("Neoverse-V1",),
    (0x41, 0xD49): ("Neoverse-N2",),
    (0x41, 0xD4F): ("Neoverse-V2",),
    (0x41, 0xD84): ("Neoverse-V3",),
    (0x41, 0xD8E): ("Neoverse-N3",),
    (0x43, 0x0AF): ("ThunderX299xx", "ThunderX2-99xx", "ThunderX2 99xx"),
    (0x46, 0x001): ("a64fx",),
    (0x48, 0xD01): ("Kunpeng-920", "TaiShan-v110"),
    (0x51, 0xC00): ("Falkor",),
    (0x70, 0x662): ("FT-2000+", "FTC662"),
    (0x70, 0x663): ("Tengyun-S2500", "FTC663"),
    (0xC0, 0xAC3): ("Ampere-1",),
    (0xC0, 0xAC4): ("Ampere-1a",),
}
_BY_NAME = {name.lower(): numbers for numbers, names in _PARTS.items() for name in names}


class ArmCore(NamedTuple):
    """The fields of the MIDR register, each None where no file tells. The flags are the host's."""

    implementer: int | None = None
    part: int | None = None
    variant: int | None = None
    revision: int | None = None
    name: str | None = None


def arm_core(
    vendor: str | None,
    model: str | None,
    variant: int | None = None,
    revision: int | None = None,
) -> ArmCore | None:
    """`vendor` and `model` are names, or the kernel's hexadecimal numbers."""
    implementer = _IMPLEMENTERS.get((vendor or "").lower()) or _hexadecimal(vendor)
    part = _hexadecimal(model)
    name = model if part is None and model != "-" else None
    implementer, part = _BY_NAME.get((name or "").lower(), (implementer, part))
    if implementer and part is not None:
        name = _PARTS.get((implementer, part), (None,))[0]
    core = ArmCore(implementer, part, variant, revision, name)
    return None if core == ArmCore() else core


def same_host(cores: Sequence[ArmCore]) -> ArmCore | None:
    """What one host's files say together. Raises CpuInputError if their numbers differ."""
    fields: list[Any] = []
    for key in ArmCore._fields if cores else ():
        stated = list(dict.fromkeys(v for core in cores if (v := getattr(core, key)) is not None))
        if len(stated) > 1 and key != "name":
            raise CpuInputError(
                f"the descriptions are not of one host: the Arm core's {key} is "
                f"{stated[0]:#x} in one and {stated[1]:#x} in another"
            )
        fields.append(next(iter(stated), None))
    return ArmCore(*fields) if cores else None


def _hexadecimal(text: str | None) -> int | None:
    try:
        return int(text, 16) if text and text.startswith("0x") else None
    except ValueError:
        return None
