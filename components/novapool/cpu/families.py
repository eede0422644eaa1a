"""Families of x86 flags that the rules treat alike, in libvirt's spelling."""

from novapool.cpu.flags import mask

# Every x86-64 processor has these.
X86_64 = mask(
    "fpu de pse tsc msr pae mce cx8 apic sep mtrr pge mca cmov pat pse36 clflush mmx fxsr "
    "sse sse2 syscall nx lm"
)

TSX = mask("hle rtm")

# The bits of the IA32_ARCH_CAPABILITIES register. They are not in CPUID.
ARCH_CAPABILITIES = mask(
    "rdctl-no ibrs-all rsba skip-l1dfl-vmentry ssb-no mds-no pschange-mc-no tsx-ctrl taa-no "
    "sbdr-ssdp-no fbsdp-no psdp-no fb-clear bhi-no pbrsb-no gds-no rfds-no rfds-clear its-no"
)

# Nested virtualisation on AMD.
SVM = mask(
    "svm npt lbrv svm-lock nrip-save tsc-scale vmcb-clean flushbyasid decodeassists "
    "pause-filter pfthreshold avic v-vmsave-vmload vgif gmet vnmi svme-addr-chk"
)

# The controls that a guest kernel uses against speculative-execution attacks.
INTEL_MITIGATIONS = mask(
    "spec-ctrl stibp ssbd md-clear flush-l1d arch-capabilities "
    "intel-psfd ipred-ctrl rrsba-ctrl bhi-ctrl"
)
AMD_MITIGATIONS = mask(
    "ibpb ibrs amd-stibp stibp-always-on amd-ssbd virt-ssbd amd-no-ssb amd-psfd auto-ibrs "
    "sbpb ibpb-brtype srso-no srso-user-kernel-no verw-clear tsa-sq-no tsa-l1-no "
    "lfence-always-serializing"
)
MITIGATIONS = INTEL_MITIGATIONS | AMD_MITIGATIONS | ARCH_CAPABILITIES

# Power, thermal, tracing and platform features that KVM gives to no guest of a named model.
HOST_ONLY = mask(
    "acpi dca ds_cpl est monitor pbe smx tm tm2 xtpr ht cmt mbm_total mbm_local osxsave ospke "
    "pconfig extapic skinit wdt lwp ibs tce nodeid_msr perfctr_nb"
)

# libvirt leaves these out of the expanded host CPU, which is what Nova stores as cpu_info.
NOT_IN_CPU_INFO = mask("ht cmt mbm_total mbm_local osxsave ospke cmp_legacy")

# Taken out of existing models by later libvirt releases.
DROPPED_FROM_MODELS = mask("mpx monitor intel-pt")

INVTSC = mask("invtsc")
HYPERVISOR = mask("hypervisor")

# Flags that microcode, a kernel option or an older hypervisor takes from a processor. A model
# without some of these is still that model; without any other flag it is the wrong generation.
SWITCHABLE = (
    TSX
    | MITIGATIONS
    | SVM
    | DROPPED_FROM_MODELS
    | mask("tsx-ldtrk xsaves xsaveopt arat rdtscp vme umip pku la57 clzero xsaveerptr wbnoinvd")
    | mask("pcid pdpe1gb core-capability split-lock-detect")
)
