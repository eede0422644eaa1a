"""Where QEMU's definition of a named model departs from libvirt's map.

The flags come from the blockers that QEMU reports in `virsh domcapabilities`. They are used only
when a host's facts do not hold QEMU's own answer.
"""

from novapool.cpu import families
from novapool.cpu.flags import mask

# The map puts these in models, yet QEMU can call the model usable without them.
MAY_WAIVE = (
    families.SVM
    | families.ARCH_CAPABILITIES
    | mask("monitor acpi invtsc mpx rdtscp succor overflow-recov arch-capabilities")
)

# QEMU no longer has these models, although the map keeps them.
REMOVED = ("Icelake-Client", "Icelake-Client-noTSX")

_MAY_ADD = {
    "Haswell": mask("abm f16c rdrand"),
    "Broadwell": mask("abm f16c rdrand"),
    "Skylake-Server": mask("pku clflushopt"),
    "Cascadelake": mask("pku arch-capabilities ibrs-all mds-no rdctl-no skip-l1dfl-vmentry"),
    "Cooperlake": mask("avx-vnni"),
    "Snowridge": mask("mpx"),
    "EPYC": mask("npt nrip-save"),
    "Dhyana": mask("npt nrip-save"),
    "Opteron_G4": mask("npt nrip-save"),
    "Opteron_G5": mask("npt nrip-save"),
    "phenom": mask("abm npt pdpe1gb sse4a"),
    "core": mask("ss"),
    "n270": mask("ss"),
}


def may_add(model: str) -> int:
    """Flags that QEMU's definition of this model can have beyond the map's."""
    return next((flags for family, flags in _MAY_ADD.items() if model.startswith(family)), 0)


def always_adds(model: str) -> int:
    """Those of them that every QEMU in use has. Without them Haswell would not be x86-64-v3."""
    return may_add(model) if model.startswith(("Haswell", "Broadwell")) else 0
