"""Versions of libvirt, QEMU and Linux, as they and their distributions write them."""

import re
from functools import lru_cache

Version = tuple[int, ...]
"""Up to three numbers. Empty where the version is not known."""

_PACKED = re.compile(r"[0-9]{7,8}")
_DOTTED = re.compile(r"(?:v|[0-9]+:)?([0-9]{1,9}(?:\.[0-9]{1,9}){0,2})")


@lru_cache(maxsize=4096)
def parse_version(text: str | None) -> Version:
    """The numbers of `8.2.2`, `6.8.0-45-generic`, `1:9.0.0-4`, or libvirt's packed `10000000`."""
    text = (text or "").strip()
    if _PACKED.fullmatch(text):
        return int(text[:-6]), int(text[-6:-3]), int(text[-3:])
    match = _DOTTED.match(text)
    return tuple(map(int, match[1].split("."))) if match else ()


_NUMBER = r"[0-9]{1,9}(?:\.[0-9]{1,9})+"
_AS_IT_IS = re.compile(rf"(?:{_NUMBER}|[0-9]{{1,9}})(?:[-+~_ ].*)?")
# A distribution's suffix stays, as it tells one build from another.
_IN_A_LINE = re.compile(
    rf"(?<![\w.])v?({_NUMBER}(?:[-+~_][\w.+~-]*)?(?: ?\([ -'*-~]*\))?)(?![\w.])"
)
_PRODUCT = re.compile(r"libvirt|virsh|virtqemud|qemu", re.IGNORECASE)
# `virsh version` also prints what it was compiled against, and libvirt's version as QEMU's API.
_IN_VIRSH = {
    "libvirt": ("Running against daemon", "Using library"),
    "qemu": ("Running hypervisor",),
}
_KERNEL = re.compile(
    rf"Linux (?:\S+ )?({_NUMBER}\S*)"
    rf"|(?i:kernel|linux-image|vmlinuz)[a-zA-Z :-]*({_NUMBER}\S*)"
    rf"|^({_NUMBER}\S*) (?:#|x86_64|aarch64)"
)
_REVISION = re.compile(
    r"""(?:<?(?:microcode|revision|version)[ \t:=]*)*["']?(0x)?([0-9a-f]{1,20})(h?)["'/>]*"""
)


def copied_version(product: str, text: str) -> str:
    """The version of `libvirt` or `qemu` in what a tool or a package manager printed.

    Text without one is returned as it is. Raises ValueError where it is not this product's.
    """
    text = text.strip()
    if _AS_IT_IS.fullmatch(text):
        return text
    if re.search("Compiled against library|Using library|Using API|Running ", text):
        for label in _IN_VIRSH[product]:
            if line := re.search(rf"{label}: \D{{0,20}}({_NUMBER})", text):
                return line[1]
        raise ValueError(f"is from `virsh version`, but lacks `{_IN_VIRSH[product][-1]}`")
    found: dict[str, list[str]] = {"libvirt": [], "qemu": []}
    for each in text.splitlines():
        if number := _IN_A_LINE.search(each):
            name = _PRODUCT.search(each)
            owner = product if not name else "qemu" if name[0].lower() == "qemu" else "libvirt"
            found[owner].append(re.sub(r"(?<! )\(", " (", number[1]))
    if len(set(map(parse_version, found[product]))) > 1:
        raise ValueError("holds several versions; keep the one that runs")
    if not found[product] and any(found.values()):
        raise ValueError(f"is the version of {'QEMU' if product == 'libvirt' else 'libvirt'}")
    return next(iter(found[product]), text)


def copied_kernel(text: str) -> str:
    """The release in the output of `uname -a`, in /proc/version, or in a package's name."""
    match = _KERNEL.search(text.strip())
    return match[match.lastindex or 0] if match else text.strip()


def copied_microcode(text: str) -> str:
    """The revision, with `0x` before it wherever it can only be hexadecimal."""
    if not (match := _REVISION.fullmatch(text.strip().lower())):
        return text
    prefix, digits, suffix = match.groups()
    if match[0] == f"0x{digits}":
        return text.strip()
    # No revision has seven decimal digits: they are below 0x10000, or from 0x1000000 on.
    is_decimal = digits.isdecimal() and len(digits) != 7 and not re.match("0.", digits)
    return digits if is_decimal and not (prefix or suffix) else hex(int(digits, 16))


def is_older(version: Version, than: Version) -> bool:
    """Whether it is proven older. Only the numbers that both give count: 8.2 may be 8.2.2."""
    return version[: len(than)] < than[: len(version)]
