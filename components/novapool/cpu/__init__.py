"""CPU models, readers of CPU descriptions, and what libvirt and Nova make of them.

Everything here is about one CPU or a pair of them. Hosts, pools and findings belong to `plan`.
"""

from novapool.cpu.catalogue import Catalogues
from novapool.cpu.description import Description, Format, Signature
from novapool.cpu.errors import CpuInputError
from novapool.cpu.guest import GuestCpu
from novapool.cpu.host import HostCpu, identify
from novapool.cpu.readers import parse_description, read_description
from novapool.cpu.startup import NEWEST_NOVA, Models, Startup, check_startup, usable_models
from novapool.cpu.text import decode_text
from novapool.cpu.verdict import Verdict

__all__ = [
    "NEWEST_NOVA",
    "Catalogues",
    "CpuInputError",
    "Description",
    "Format",
    "GuestCpu",
    "HostCpu",
    "Models",
    "Signature",
    "Startup",
    "Verdict",
    "check_startup",
    "decode_text",
    "identify",
    "parse_description",
    "read_description",
    "usable_models",
]
