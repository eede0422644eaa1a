"""The kernel's and the vendors' names for things, in libvirt's spelling."""

import re
import unicodedata

_IRREGULAR = {
    "dts": "ds",
    "pclmulqdq": "pclmuldq",
    "sse3": "pni",
    "sse4_1": "sse4.1",
    "sse4_2": "sse4.2",
    "tsc_deadline_timer": "tsc-deadline",
    "cr8_legacy": "cr8legacy",
    "cqm": "cmt",
    "cqm_mbm_total": "mbm_total",
    "cqm_mbm_local": "mbm_local",
    "pausefilter": "pause-filter",
    "avx512_vbmi2": "avx512vbmi2",
    "avx512_vnni": "avx512vnni",
    "avx512_bitalg": "avx512bitalg",
    "sgx_lc": "sgxlc",
    "tsxldtrk": "tsx-ldtrk",
    "ibt": "cet-ibt",
    "user_shstk": "cet-ss",
    "intel_stibp": "stibp",
    "rng": "xstore",
    "rng_en": "xstore-en",
    "ace": "xcrypt",
    "ace_en": "xcrypt-en",
}
_KEEP_UNDERSCORE = frozenset(
    "lahf_lm ds_cpl fxsr_opt tsc_adjust cmp_legacy nodeid_msr perfctr_core perfctr_nb".split()  # noqa: SIM905
)
_VENDORS = {
    "genuineintel": "Intel",
    "intel": "Intel",
    "authenticamd": "AMD",
    "amd": "AMD",
    "hygongenuine": "Hygon",
    "hygon": "Hygon",
    "centaurhauls": "Zhaoxin CentaurHauls",
}
_ARCHES = {"amd64": "x86_64", "x86-64": "x86_64", "arm64": "aarch64"}

X86_ARCHES = ("x86_64", "i686")


def libvirt_flag(kernel_flag: str) -> str:
    if kernel_flag in _KEEP_UNDERSCORE:
        return kernel_flag
    return _IRREGULAR.get(kernel_flag) or kernel_flag.replace("_", "-")


def libvirt_vendor(name: str | None) -> str | None:
    name = unicodedata.normalize("NFKC", name or "").strip()
    if name.lower() in ("", "unknown", "vendorunknown"):
        return None
    return _VENDORS.get(squeezed(name), name)


def libvirt_arch(name: str) -> str:
    name = name.strip().lower()
    return _ARCHES.get(name, name)


def squeezed(name: str) -> str:
    """A name without its case and punctuation, which is where most misspellings lie."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


def is_versioned(model: str) -> bool:
    return re.search(r"-v\d+$", model, re.IGNORECASE) is not None
