"""CPU models, readers of CPU descriptions, and what libvirt and Nova make of them.

Everything here is about one CPU or a pair of them. Hosts, pools and findings belong to `plan`.
"""

# mypy: implicit-reexport
# ruff: noqa: F401

from novapool.cpu.arm import ArmCore
from novapool.cpu.baseline import Baseline, advise_baseline
from novapool.cpu.catalogue import Catalogues
from novapool.cpu.compare import Verdict
from novapool.cpu.demands import Fit
from novapool.cpu.description import Description, Format
from novapool.cpu.files import CpuInputError
from novapool.cpu.guest import (
    GuestCpu,
    RejectedFlag,
    conflicting_flags,
    foreign_models,
    poorest_first,
    rejected_flags,
    shadowed_models,
    unmigratable_flags,
)
from novapool.cpu.host import HostCpu, identify
from novapool.cpu.migration import guest_fits, known_hazards, nova_precheck
from novapool.cpu.platform import Machine, Platform
from novapool.cpu.profile import (
    GuestProfile,
    guest_profile,
    model_for_traits,
    reported_traits,
    trait_flags,
)
from novapool.cpu.readers import parse_description, read_description
from novapool.cpu.recommend import nearest_setting
from novapool.cpu.startup import NEWEST_NOVA, Startup, check_startup, usable_models
