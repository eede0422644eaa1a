"""Checked conversions of the values that several formats share."""

import re
from collections.abc import Collection

from novapool.cpu.errors import CpuInputError
from novapool.cpu.files import MAX_NAMES
from novapool.cpu.flags import mask

_FLAG = re.compile(r"[a-z0-9][a-z0-9_.+-]{0,63}")


def check_count(flags: Collection[object]) -> None:
    if len(flags) > MAX_NAMES:
        raise CpuInputError(f"the file lists more than {MAX_NAMES:,} flags for one CPU")


def flag_names(raw: Collection[object]) -> list[str]:
    check_count(raw)
    cleaned = [each.strip().lower() if isinstance(each, str) else "" for each in raw]
    for given, name in zip(raw, cleaned, strict=True):
        if not _FLAG.fullmatch(name):
            raise CpuInputError(f"{given!r:.80} is not the name of a CPU flag")
    return cleaned


def flag_mask(raw: Collection[object]) -> int:
    return mask(flag_names(raw))


def number(value: str | None, what: str) -> int | None:
    """A decimal or 0x number. None where it is left out, or the source says it has none."""
    text = (value or "").strip().lower()
    if text in ("", "unknown", "-"):
        return None
    if not re.fullmatch(r"[0-9]{1,20}|0x[0-9a-f]{1,16}", text):
        raise CpuInputError(f"the {what} {text!r:.80} is not a number")
    return int(text, 16 if text.startswith("0x") else 10)


def family_model(family: str | None, model: str | None) -> tuple[int, int] | None:
    numbers = number(family, "CPU family"), number(model, "CPU model number")
    return None if numbers[0] is None or numbers[1] is None else (numbers[0], numbers[1])


def microcode(value: str | None) -> str | None:
    """A revision in the kernel's hexadecimal form. libvirt prints it in decimal."""
    revision = number(value, "microcode version")
    return hex(revision) if revision else None
