"""/proc/cpuinfo and lscpu: the CPU as the Linux kernel names it."""

import re
from collections.abc import Mapping, Sequence

from novapool.cpu.arm import ArmCore, arm_core
from novapool.cpu.description import (
    X86_ARCHES,
    Description,
    Format,
    flag_names,
    is_cut_name,
    libvirt_arch,
    libvirt_flag,
    libvirt_vendor,
    parse_family_model,
    parse_microcode,
    parse_number,
)
from novapool.cpu.files import CpuInputError
from novapool.cpu.flags import EVERY_FLAG, X86_64, mask
from novapool.cpu.platform import Platform
from novapool.cpu.readers.flags_line import beyond_the_end, check_whole
from novapool.cpu.readers.kernel_fields import Field, fields_of, json_fields, text_fields

# A kernel that can give one of these flags to a guest also prints it, so its absence counts.
# Any other flag may be there unseen.
_SHOWN = X86_64 | mask(
    "vme pn ds acpi ss ht tm ia64 pbe pni pclmuldq dtes64 monitor ds_cpl vmx smx est tm2 ssse3 "
    "cid fma cx16 xtpr pdcm pcid dca sse4.1 sse4.2 x2apic movbe popcnt tsc-deadline aes xsave "
    "avx f16c rdrand hypervisor fsgsbase bmi1 hle avx2 smep bmi2 erms invpcid rtm mpx avx512f "
    "avx512dq rdseed adx smap avx512ifma clflushopt clwb avx512pf avx512er avx512cd sha-ni "
    "avx512bw avx512vl avx512vbmi pku avx512vbmi2 gfni vaes vpclmulqdq avx512vnni avx512bitalg "
    "avx512-vpopcntdq rdpid cldemote movdiri movdir64b avx512-4vnniw avx512-4fmaps "
    "avx512-vp2intersect serialize tsx-ldtrk amx-bf16 avx512-fp16 amx-tile amx-int8 avx-vnni "
    "avx512-bf16 xsavec xgetbv1 md-clear spec-ctrl lahf_lm cmp_legacy svm extapic cr8legacy abm "
    "sse4a misalignsse 3dnowprefetch osvw ibs xop skinit wdt lwp fma4 tce nodeid_msr tbm topoext "
    "perfctr_core perfctr_nb mmxext fxsr_opt pdpe1gb rdtscp 3dnowext 3dnow clzero npt nrip-save"
)

# Words in the flags line that libvirt has no flag for: mostly the kernel's own notes.
_KERNEL_ONLY = re.compile(
    r"(?:hwp|cat|cdp|cqm_(?!mbm)|retpoline|sev|amd_|rdt_|ept|hfi|tdx|smba|bmec|abmc|x2avic).*"
    r"|aperfmperf|arch_perfmon|art|bpext|bts|constant_tsc|cpb|cppc|cpuid|cpuid_fault|dtherm"
    r"|eagerfpu|enqcmd|epb|extd_apicid|flexpriority|hw_pstate|ibp_disable|ibrs_enhanced|ida"
    r"|intel_ppin|invpcid_single|irperf|kaiser|mba|mwaitx|nonstop_tsc(?:_s3)?|nopl|pebs"
    r"|perfctr_l2|perfctr_llc|pln|pti|pts|rapl|rdpru|rep_good|rsb_ctxsw|sdbg|smca|sme|tme"
    r"|tpr_shadow|tsc_known_freq|tsc_reliable|v_spec_ctrl|vmmcall|vpid|xtopology|debug_swap"
    r"|acc_power|brs|btc_no|up"
)

# The kernel prints one vendor-neutral word for each of these controls.
_SUMMARIES = frozenset({"ibrs", "ibpb", "stibp", "ssbd", "spec_ctrl"})
_INTEL_SUMMARIES = {"ibrs": "spec-ctrl", "spec_ctrl": "spec-ctrl", "stibp": "stibp", "ssbd": "ssbd"}
_AMD_SUMMARIES = {"ibpb": "ibpb", "ibrs": "ibrs", "stibp": "amd-stibp"}

# What a processor cannot have without the first flag, wherever its line of flags ends.
_BUILT_ON = {
    "avx512f": mask(
        "avx512vbmi avx512vbmi2 avx512vnni avx512bitalg avx512-vpopcntdq avx512-4vnniw avx512-bf16 "
        "avx512-4fmaps avx512-vp2intersect avx512-fp16 amx-bf16 amx-tile amx-int8 avx512dq "
        "avx512ifma avx512pf avx512er avx512cd avx512bw avx512vl"
    ),
    "avx": mask("avx2 avx512f avx-vnni vaes vpclmulqdq"),
    "svm": mask("npt nrip-save"),
}
_INTEL_ONLY = mask(
    "md-clear serialize tsx-ldtrk amx-bf16 amx-tile amx-int8 avx512-4vnniw avx512-4fmaps "
    "avx512-fp16 cldemote vmx"
)
_NOT_OF = {"Intel": mask("svm npt nrip-save clzero"), "AMD": _INTEL_ONLY, "Hygon": _INTEL_ONLY}
_BRAND = re.compile(r"Intel|AMD|Hygon")


def read_kernel_text(text: str) -> Description | None:
    """Read /proc/cpuinfo or lscpu's text. None if `text` is neither."""
    found = text_fields(text)
    keys = {field.key for field in found}
    is_power = any(field.key == "cpu" and field.value.startswith("POWER") for field in found)
    if not (is_power or keys & {"vendor id", "flags", "architecture", "cpu implementer"}):
        return None
    # `kubectl describe node` has a line `Architecture:` too.
    if "flags" not in keys and "kubernetes.io/" in text:
        return None
    is_cpuinfo = "processor" in keys or any(field.label == "vendor_id" for field in found)
    return _describe(found, Format.cpuinfo if is_cpuinfo else Format.lscpu)


def read_lscpu_json(entries: object) -> Description:
    return _describe(list(json_fields(entries)), Format.lscpu)


def read_inventory(data: Mapping[str, object]) -> Description | None:
    """The `cpu` of Ironic's inventory, or Ansible's facts. Both copy the kernel's flags."""
    facts = {key.removeprefix("ansible_"): value for key, value in data.items()}
    flags, name = facts.get("flags"), facts.get("model_name", facts.get("processor"))
    if not isinstance(flags, list) or (name is None and "architecture" not in facts):
        return None
    brand = _BRAND.search(str(name))
    values = {
        "architecture": str(facts.get("architecture") or ""),
        "vendor id": brand[0] if brand else "",
        "model name": name if isinstance(name, str) else "",
        "flags": " ".join(flag_names(flags)),
    }
    format = Format.ironic if data.keys() & {"model_name", "count"} else Format.ansible
    return _describe(fields_of(values.items()), format)


def _describe(found: Sequence[Field], format: Format) -> Description:
    values: dict[str, dict[str, int | None]] = {}
    for field in found:
        values.setdefault(field.key, {}).setdefault(field.value, field.line)
    first = {key: next(iter(given)) for key, given in values.items()}
    vendor = libvirt_vendor(first.get("vendor id") or first.get("cpu implementer"))
    arch = libvirt_arch(first.get("architecture") or _guess_arch(first))
    flag_lines = values.get("flags") or values.get("features") or {}
    # A guest may run on any of the processors, so it has what they all have.
    by_processor = [_words(text, line) for text, line in flag_lines.items()]
    words = set.intersection(*by_processor) if by_processor else set()
    _check_fields(found, first, arch)
    if arch not in X86_ARCHES:
        if words >= {"fpu", "cx8", "lm"}:
            raise CpuInputError(
                f"the architecture is given as {arch}, but the flags are those of x86",
                line=next(iter(values.get("architecture", {}).values()), None),
            )
        model = first.get("cpu part") or first.get("model name") or first.get("cpu")
        # A host with two kinds of core has no one identity.
        is_uniform = len(values.get("cpu part") or values.get("model name") or ()) <= 1
        platform = Platform(arm=_arm(first) if arch == "aarch64" and is_uniform else None)
        present, hidden = mask(words), 0 if words else EVERY_FLAG
        return Description(
            format, arch, vendor, model=model, present=present, hidden=hidden, platform=platform
        )

    for key in ("vendor id", "cpu family", "model"):
        if len(values.get(key, ())) > 1:
            raise CpuInputError(
                f"the processors differ in their {key}; keep each host in a file of its own",
                line=list(values[key].values())[1],
            )
    if not words >= {"fpu", "cx8", "lm"}:
        problem = "is cut short or not of an x86-64 CPU" if flag_lines else "is missing"
        raise CpuInputError(
            f"the line of CPU flags {problem}; save the whole output of `cat /proc/cpuinfo`",
            line=next(iter(flag_lines.values()), None),
        )
    unseen = _unseen(words, vendor)
    steppings = {parse_number(value, "stepping") for value in values.get("stepping", ())}
    return Description(
        format,
        arch,
        vendor,
        parse_family_model(first.get("cpu family"), first.get("model")),
        min((stepping for stepping in steppings if stepping is not None), default=None),
        parse_microcode(first.get("microcode")),
        # Old 64-bit kernels hide sep, which every such processor has.
        present=_translate(words, vendor) | mask("sep"),
        hidden=EVERY_FLAG & ~_SHOWN | unseen | (0 if vendor else mask("spec-ctrl")),
        platform=_x86_platform(first, words, unseen),
    )


def _check_fields(found: Sequence[Field], first: dict[str, str], arch: str) -> None:
    for field in found:
        is_cut_part = field.key == "cpu part" and re.fullmatch(r"(0x?\w{0,2})?", field.value)
        if is_cut_part or (field.key == "vendor id" and is_cut_name(field.value)):
            raise CpuInputError(f"the {field.key} is cut short or folded", line=field.line)
    is_translated = any(field.is_translated for field in found if field.key != "address sizes")
    needed = {"cpu family", "model", "stepping"} if arch in X86_ARCHES else {"model name"}
    if is_translated and (lacked := sorted({"vendor id", *needed} - first.keys())):
        raise CpuInputError(
            f"this is not in English, and no line is known to give the {' or the '.join(lacked)}; "
            "save the output of `LC_ALL=C lscpu`"
        )


def _unseen(words: set[str], vendor: str | None) -> int:
    """The flags that the processor may have, if its line was cut between two words."""
    # Some kernels repeat `ibrs` at the end as `spec_ctrl`.
    later = {*beyond_the_end(words)} - {"spec_ctrl"}
    unseen = _translate(later, vendor) & ~_NOT_OF.get(vendor or "", 0)
    for base in ("avx", "avx512f", "svm"):
        if base not in words and not unseen & mask(base):
            unseen &= ~_BUILT_ON[base]
    return unseen


def _x86_platform(first: dict[str, str], words: set[str], unseen: int) -> Platform:
    width = re.match(r"[0-9]{2}(?= bits)", first.get("address sizes", ""))
    bits = int(width[0]) if width else None
    # With the flag, the module may still be missing.
    if words & {"vmx", "svm"} or unseen & mask("vmx svm"):
        return Platform(address_bits=bits)
    return Platform(False, "the kernel shows neither vmx nor svm", address_bits=bits)


def _arm(first: dict[str, str]) -> ArmCore | None:
    if "cpu implementer" in first:
        variant = parse_number(first.get("cpu variant"), "CPU variant")
        revision = parse_number(first.get("cpu revision"), "CPU revision")
        return arm_core(first["cpu implementer"], first.get("cpu part"), variant, revision)
    # lscpu prints the revision as the model, and the variant as the stepping: `r3p1` or `0x3`.
    step = re.fullmatch(r"r([0-9]{1,2})p[0-9]+|(0x[0-9a-f])", first.get("stepping", ""))
    model = first.get("model", "")
    return arm_core(
        first.get("vendor id"),
        first.get("model name"),
        parse_number(step[1] or step[2], "stepping") if step else None,
        int(model) if re.fullmatch(r"[0-9]{1,2}", model) else None,
    )


def _words(text: str, line: int | None) -> set[str]:
    try:
        words = flag_names(text.split())
        check_whole(words)
    except CpuInputError as error:
        raise CpuInputError(error.message, line=line) from None
    return set(words)


def _guess_arch(first: dict[str, str]) -> str:
    if "cpu implementer" in first:
        return "aarch64"
    if first.get("cpu", "").startswith("POWER"):
        return "ppc64le"
    return "s390x" if first.get("vendor id", "").startswith("IBM") else "x86_64"


def _translate(words: set[str], vendor: str | None) -> int:
    summaries = {"Intel": _INTEL_SUMMARIES, "AMD": _AMD_SUMMARIES, "Hygon": _AMD_SUMMARIES}
    by_vendor = summaries.get(vendor or "", {})
    flags = {by_vendor[word] for word in words & by_vendor.keys()}
    if "svm" not in words:
        words = words - {"vnmi"}  # Intel's, which is not the AMD flag of that name.
    flags |= {libvirt_flag(word) for word in words - _SUMMARIES if not _KERNEL_ONLY.fullmatch(word)}
    return mask(flags)
