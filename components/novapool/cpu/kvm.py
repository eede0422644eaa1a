"""What a host's own CPU says about the CPU that KVM offers its guests, and the reverse.

The two differ both ways. KVM withholds flags that it or QEMU cannot virtualise, and adds flags
that it emulates. So one side only gives bounds on the other.
"""

from novapool.cpu import families
from novapool.cpu.flags import EVERY_FLAG, Bounds, mask

# Instructions and paging modes that every KVM in use hands on when the host has them.
_PASSED_ON = families.X86_64 | mask(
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
    families.ARCH_CAPABILITIES
    | families.AMD_MITIGATIONS
    | mask("x2apic tsc-deadline tsc_adjust arat umip arch-capabilities null-sel-clr-base")
)
_EMULATED_ON_AMD = mask("spec-ctrl stibp ssbd cmp_legacy topoext no-nested-data-bp")


def offered_by(host: Bounds, vendor: str | None, vmx_details: int) -> Bounds:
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
    return Bounds(
        host.sure & passed | families.HYPERVISOR,
        host.possible & ~families.HOST_ONLY | added | families.HYPERVISOR,
    )


def host_behind(offered: Bounds) -> Bounds:
    """Bounds on the host CPU, from bounds on the hypervisor CPU."""
    from_hardware = (_PASSED_ON | _PASSED_ON_BY_INTEL) & ~_EMULATED
    return Bounds(offered.sure & from_hardware, EVERY_FLAG)
