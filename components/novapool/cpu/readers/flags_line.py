"""The kernel's line of CPU flags: put together where it was folded, and judged where it may be cut.

The kernel prints its flags in a fixed order, so a cut line lacks exactly those after its end.
"""

from collections.abc import Collection, Sequence

from novapool.cpu.files import CpuInputError

_X86 = """
    fpu vme de pse tsc msr pae mce cx8 apic sep mtrr pge mca cmov pat pse36 pn clflush dts acpi mmx
    fxsr sse sse2 ss ht tm ia64 pbe syscall mp nx mmxext fxsr_opt pdpe1gb rdtscp lm 3dnowext 3dnow
    constant_tsc up art arch_perfmon pebs bts rep_good amd_lbr_v2 acc_power nopl xtopology
    tsc_reliable nonstop_tsc cpuid extd_apicid amd_dcm aperfmperf eagerfpu rapl nonstop_tsc_s3
    tsc_known_freq pni pclmulqdq dtes64 monitor ds_cpl vmx smx est tm2 ssse3 cid sdbg fma cx16 xtpr
    pdcm pcid dca sse4_1 sse4_2 x2apic movbe popcnt tsc_deadline_timer aes xsave avx f16c rdrand
    hypervisor lahf_lm cmp_legacy svm extapic cr8_legacy abm sse4a misalignsse 3dnowprefetch osvw
    ibs xop skinit wdt lwp fma4 tce nodeid_msr tbm topoext perfctr_core perfctr_nb bpext ptsc
    perfctr_llc perfctr_l2 mwaitx ring3mwait cpuid_fault cpb epb cat_l3 cat_l2 cdp_l3 invpcid_single
    hw_pstate proc_feedback pti kaiser retpoline retpoline_amd intel_ppin cdp_l2 ssbd mba rsb_ctxsw
    perfmon_v2 ibrs ibpb stibp ibrs_enhanced tpr_shadow flexpriority ept vpid vmmcall ept_ad
    tdx_guest fsgsbase tsc_adjust sgx bmi1 hle avx2 smep bmi2 erms invpcid rtm cqm mpx rdt_a avx512f
    avx512dq rdseed adx smap avx512ifma clflushopt clwb intel_pt avx512pf avx512er avx512cd sha_ni
    avx512bw avx512vl xsaveopt xsavec xgetbv1 xsaves cqm_llc cqm_occup_llc cqm_mbm_total
    cqm_mbm_local split_lock_detect user_shstk avx_vnni avx512_bf16 lam clzero irperf xsaveerptr
    rdpru wbnoinvd amd_ppin virt_ssbd cppc brs dtherm ida arat pln pts hwp hwp_notify hwp_act_window
    hwp_epp hwp_pkg_req hfi npt lbrv svm_lock nrip_save tsc_scale vmcb_clean flushbyasid
    decodeassists pausefilter pfthreshold avic v_vmsave_vmload vgif x2avic v_spec_ctrl avx512vbmi
    umip pku ospke waitpkg avx512_vbmi2 gfni vaes vpclmulqdq avx512_vnni avx512_bitalg tme
    avx512_vpopcntdq la57 rdpid bus_lock_detect cldemote movdiri movdir64b enqcmd sgx_lc
    overflow_recov succor smca avx512_4vnniw avx512_4fmaps fsrm avx512_vp2intersect md_clear
    serialize tsxldtrk pconfig arch_lbr ibt amx_bf16 avx512_fp16 amx_tile amx_int8 spec_ctrl
    intel_stibp flush_l1d arch_capabilities
""".split()  # noqa: SIM905
# Arm's flags, and those of x86 whose place differs between kernels.
_OTHERS = """
    vnmi sme sev sev_es sev_snp debug_swap ibpb_exit_to_user
    fp asimd evtstrm pmull sha1 sha2 crc32 atomics fphp asimdhp asimdrdm jscvt fcma lrcpc dcpop sha3
    sm3 sm4 asimddp sha512 sve asimdfhm dit uscat ilrcpc flagm ssbs sb paca pacg dcpodp sve2 sveaes
    svepmull svebitperm svesha3 svesm4 flagm2 frint svei8mm svef32mm svef64mm svebf16 i8mm bf16 dgh
    rng bti mte ecv afp rpres wfxt
""".split()  # noqa: SIM905
_PLACES = {word: place for place, word in enumerate(_X86)}
_KNOWN = frozenset(_X86 + _OTHERS)
_BEGINNINGS = {word[:length] for word in _KNOWN for length in range(1, len(word))} - _KNOWN

# The kernel's own notes, which a list that a person has put together leaves out.
_NOTES = frozenset({"constant_tsc", "rep_good", "nopl"})
_REMEDY = "send the command's output straight to a file"
_SHORTEST_REAL_LINE = 20
# The line of a processor with these flags goes on at least as far as that one.
_GOES_ON = (
    ("", "lahf_lm"),
    ("fma movbe", "bmi2"),
    ("avx512f", "avx512cd"),
    ("avx512dq", "avx512vl"),
)
_GOES_ON_OUTSIDE_GUESTS = (("xsave", "dtherm"), ("svm sse4a", "npt"))


def unfolded(lines: Sequence[str], column: int) -> str:
    """The flags that start at `column` of the first line, and go on in any of the next ones."""
    text, widths = lines[0][column:], [len(line.expandtabs()) for line in lines]
    folds = unexplained = 0
    for number, line in enumerate(lines[1:], 1):
        # lscpu indents the lines that it folds, and a terminal does not.
        piece = line[column:] if line[:column].isspace() else line
        tail, head = text.rpartition(" ")[2], piece.partition(" ")[0]
        is_full = widths[number - 1] == max(widths)
        at_a_column = is_full and len(lines) > 2 and max(widths) - min(widths[:-1]) <= 1
        if tail + head in _KNOWN and head:
            text += piece
        elif not at_a_column and _KNOWN.isdisjoint(piece.split()) and tail in _KNOWN:
            break  # It is something else, such as the shell's `logout`.
        elif tail in _KNOWN and head in _KNOWN:
            text += f" {piece}"
        else:
            is_split = at_a_column or (is_full and tail not in _KNOWN and head not in _KNOWN)
            text += piece if is_split else f" {piece}"
            unexplained += not _KNOWN.issuperset(f"{tail} {head}".split())
        folds += 1
    if unexplained > 1 and unexplained * 3 >= folds:
        raise CpuInputError(f"the lines of CPU flags are cut short at their ends; {_REMEDY}")
    return text.strip()


def check_whole(words: Sequence[str]) -> None:
    """Raises CpuInputError for a line that is proven to be cut short."""
    if words and (
        words[-1] in _BEGINNINGS or _repeats_an_earlier_word(words) or _ends_early(words)
    ):
        raise CpuInputError(f"the line of CPU flags is cut short after `{words[-1]}`; {_REMEDY}")


def beyond_the_end(words: Collection[str]) -> Sequence[str]:
    """The x86 flags that the line would not show if it had been cut after its last word."""
    return _X86[_reach(words) + 1 :] if len(words) >= _SHORTEST_REAL_LINE else ()


def _reach(words: Collection[str]) -> int:
    return max((_PLACES.get(word, 0) for word in words), default=0)


def _repeats_an_earlier_word(words: Sequence[str]) -> bool:
    """As `avx` does, when it is what is left of `avx2`."""
    last = words[-1]
    return last in words[:-1] and any(word.startswith(last) for word in _KNOWN - {*words})


def _ends_early(words: Sequence[str]) -> bool:
    if "fpu" not in words or len(words) < _SHORTEST_REAL_LINE:
        return False
    reach, has = _reach(words), set(words)
    if _NOTES.isdisjoint(has):
        return reach < _PLACES["pni"]
    rules = _GOES_ON if "hypervisor" in has else _GOES_ON + _GOES_ON_OUTSIDE_GUESTS
    return any(has.issuperset(flags.split()) and reach < _PLACES[end] for flags, end in rules)
