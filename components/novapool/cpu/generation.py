"""The name by which people know a CPU. It is only ever shown, and names no aggregate or zone."""

from functools import lru_cache

from novapool.cpu.flags import mask
from novapool.cpu.host import HostCpu

# Model numbers of Intel's family 6, as in Linux's intel-family.h.
_INTEL = {
    "Core 2": (15, 22, 23, 29),
    "Nehalem": (26, 30, 31, 46),
    "Westmere": (37, 44, 47),
    "Sandy Bridge": (42, 45),
    "Ivy Bridge": (58, 62),
    "Haswell": (60, 63, 69, 70),
    "Broadwell": (61, 71, 79, 86),
    "Skylake": (78, 85, 94),
    "Ice Lake": (106, 108, 125, 126),
    "Rocket Lake": (167,),
    "Alder Lake": (151, 154),
    "Raptor Lake": (183, 186, 191),
    "Sapphire Rapids": (143,),
    "Emerald Rapids": (207,),
    "Granite Rapids": (173, 174),
    "Denverton": (95,),
    "Snow Ridge": (134,),
    "Sierra Forest": (175,),
    "Clearwater Forest": (221,),
}
# Vendor, family, first and last model. The first match counts, so servers come before their cores.
_RANGES = (
    *(("Intel", 6, model, model, name) for name, models in _INTEL.items() for model in models),
    ("Intel", 19, 1, 1, "Diamond Rapids"),
    ("AMD", 23, 0x01, 0x01, "Naples"),
    ("AMD", 23, 0x31, 0x31, "Rome"),
    ("AMD", 25, 0x01, 0x01, "Milan"),
    ("AMD", 25, 0x11, 0x11, "Genoa"),
    ("AMD", 26, 0x00, 0x1F, "Turin"),
    ("AMD", 23, 0x00, 0x2F, "Zen"),
    ("AMD", 23, 0x60, 0xAF, "Zen 2"),
    ("AMD", 25, 0x20, 0x5F, "Zen 3"),
    ("AMD", 25, 0x60, 0xAF, "Zen 4"),
    ("AMD", 26, 0x20, 0x4F, "Zen 5"),
    ("AMD", 26, 0x60, 0x7F, "Zen 5"),
)
# Three generations share Skylake's model number. Each later one has a first stepping and a flag.
_SKYLAKE_SERVER = (6, 85)
_AFTER_SKYLAKE = (("Cooper Lake", 10, mask("avx512-bf16")), ("Cascade Lake", 5, mask("avx512vnni")))


@lru_cache(maxsize=1 << 14)
def generation(cpu: HostCpu) -> str:
    """Such as `Sapphire Rapids`. Where the facts or the table do not tell, the vendor."""
    if not cpu.is_x86:
        return (cpu.platform.arm and cpu.platform.arm.name) or cpu.arch
    if cpu.family_model:
        return _named(cpu, cpu.family_model) or cpu.vendor or "x86"
    # A libvirt that is older than the CPU describes it by an earlier generation's model.
    model = cpu.host_model and cpu.catalogues.definition(cpu.host_model.model or "")
    like = model and model.signatures and _named(cpu, min(model.signatures))
    return f"{like}-class" if like else cpu.vendor or "x86"


def _named(cpu: HostCpu, numbers: tuple[int, ...]) -> str | None:
    if numbers == _SKYLAKE_SERVER:
        for name, stepping, flag in _AFTER_SKYLAKE:
            has_flag = (cpu.own.sure | cpu.offered.sure) & flag
            if cpu.signature.stepping >= stepping if cpu.signature else has_flag:
                return name
    for vendor, family, first, last, name in _RANGES:
        if cpu.vendor in (vendor, None) and family == numbers[0] and first <= numbers[1] <= last:
            return name
    return None
