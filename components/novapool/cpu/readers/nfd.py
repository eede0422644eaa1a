"""The node labels that Node Feature Discovery (NFD) sets."""

import re
from collections.abc import Mapping

from novapool.base.data import union
from novapool.cpu.description import (
    X86_ARCHES,
    Description,
    Format,
    flag_mask,
    libvirt_vendor,
    parse_family_model,
)
from novapool.cpu.flags import X86_64, mask

PREFIX = "feature.node.kubernetes.io/cpu-"


def _table(entries: str) -> dict[str, str]:
    """Label to flag, from `LABEL=flag` words, or `LABEL` where the flag is its lower case."""
    pairs = (entry.partition("=") for entry in entries.split())
    return {label: flag or label.lower() for label, _, flag in pairs}


# Every NFD release sets these labels when the CPU has the flag, so their absence counts.
_ALWAYS = _table(
    "ADX AESNI=aes AVX AVX2 AVX512F AVX512BW AVX512CD AVX512DQ AVX512VL AVX512ER AVX512PF "
    "AVX512IFMA AVX512VBMI FMA3=fma FMA4 XOP HLE RTM MPX SHA=sha-ni SSE4A "
    "AMD3DNOW=3dnow AMD3DNOWEXT=3dnowext"
)
# So do these, in the releases that are recent enough to label the CPU's model.
_WITH_MODEL = _table(
    "AVX512VNNI AVX512VBMI2 AVX512BITALG AVX512VPOPCNTDQ=avx512-vpopcntdq AVX512BF16=avx512-bf16 "
    "AVX512VP2INTERSECT=avx512-vp2intersect GFNI VAES VPCLMULQDQ "
    "AMXBF16=amx-bf16 AMXINT8=amx-int8 AMXTILE=amx-tile"
)
# These count only when present: NFD hides them by default, or older releases lack them.
# XSAVE, OSXSAVE, FXSROPT and AMXFP8 are left out: NFD sets them on CPUs without those flags.
_SOMETIMES = _table(
    "BMI1 BMI2 CLMUL=pclmuldq CMOV CX16 ERMS F16C HTT=ht LZCNT=abm MMX NX POPCNT RDRAND RDSEED "
    "RDTSCP SGX SGXLC SSE SSE2 SSE3=pni SSE4=sse4.1 SSE42=sse4.2 SSSE3 "
    "AMXFP16=amx-fp16 AVX512FP16=avx512-fp16 AVXVNNI=avx-vnni AVXIFMA=avx-ifma "
    "AVXNECONVERT=avx-ne-convert AVXVNNIINT8=avx-vnni-int8 CMPCCXADD BHI_CTRL=bhi-ctrl "
    "CETIBT=cet-ibt CETSS=cet-ss CLDEMOTE CLZERO CMPXCHG8=cx8 FLUSH_L1D=flush-l1d FSRM FXSR "
    "IA32_ARCH_CAP=arch-capabilities IA32_CORE_CAP=core-capability IBS IDPRED_CTRL=ipred-ctrl "
    "LAHF=lahf_lm LBRVIRT=lbrv MCAOVERFLOW=overflow-recov MCDT_NO=mcdt-no MD_CLEAR=md-clear MOVBE "
    "MOVDIR64B MOVDIRI NRIPS=nrip-save TBM PCONFIG RRSBA_CTRL=rrsba-ctrl SERIALIZE SUCCOR "
    "SVM SVMNP=npt SVMDA=decodeassists SVMFBASID=flushbyasid SVML=svm-lock SVMPF=pause-filter "
    "SVMPFT=pfthreshold SYSCALL SYSEE=sep TOPEXT=topoext TSCRATEMSR=tsc-scale TSXLDTRK=tsx-ldtrk "
    "VMCBCLEAN=vmcb-clean VMX WAITPKG WBNOINVD X87=fpu XGETBV1 XSAVEC XSAVEOPT XSAVES"
)
_INTEL = _table("IBPB=spec-ctrl STIBP SPEC_CTRL_SSBD=ssbd")
_AMD = _table("IBPB IBRS STIBP=amd-stibp")

# No processor has the label's flag without these, which NFD hides by default.
_V2 = "cx16 lahf_lm popcnt pni sse4.1 sse4.2 ssse3"
_IMPLIED = {"X86_64_V2": _V2, "AVX": f"{_V2} xsave", "X86_64_V3": "abm bmi1 bmi2 f16c movbe"}


def sorted_by(key: str) -> str:
    """The part of a key that kubectl sorts alike in every form. Its YAML sorts numbers by value."""
    return re.split("[0-9_]", key)[0]


def read_labels(labels: Mapping[str, str], arch: str, last: str | None) -> Description | None:
    """None if they say nothing of the CPU. Labels that sort after `last` may have been cut off."""
    cpu = {key.removeprefix(PREFIX): v for key, v in labels.items() if key.startswith(PREFIX)}
    found = {
        key.removeprefix("cpuid.").upper()
        for key, value in cpu.items()
        if key.startswith("cpuid.") and value.lower() == "true"
    }
    vendor = libvirt_vendor(cpu.get("model.vendor_id"))
    if not found and not vendor:
        return None
    if arch not in X86_ARCHES:
        return Description(
            Format.nfd, arch, vendor, model=cpu.get("model.id"), present=flag_mask(found)
        )

    by_vendor = {"Intel": _INTEL, "AMD": _AMD, "Hygon": _AMD}.get(vendor or "", {})
    meanings = _ALWAYS | _WITH_MODEL | _SOMETIMES | by_vendor
    present = union(mask(table.get(label, "")) for table in (meanings, _IMPLIED) for label in found)

    def is_before_the_end(label: str) -> bool:
        return not last or sorted_by(f"{PREFIX}cpuid.{label}") < sorted_by(last)

    counted = _ALWAYS | _WITH_MODEL if vendor else _ALWAYS
    shown = mask(f for label, f in counted.items() if is_before_the_end(label))
    numbers = parse_family_model(cpu.get("model.family"), cpu.get("model.id"))
    hidden = ~(shown if found else 0)
    return Description(Format.nfd, arch, vendor, numbers, present=X86_64 | present, hidden=hidden)
