"""Reading and parsing untrusted files within fixed limits."""

import json
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.parsers import expat

from novapool.cpu.errors import CpuInputError

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 64
MAX_NODES = 200_000
MAX_NAMES = 2000
"""Flags in one CPU, and flags or models in one map."""

_TOO_DEEP = f"the document is nested more than {MAX_DEPTH} levels deep"
_TOO_MANY = f"the document has more than {MAX_NODES:,} tags or values; no CPU needs so many"
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_DTD = re.compile(r"<!(?:DOCTYPE|ENTITY)")


def read_bytes(path: Path) -> bytes:
    """Read a file or a pipe, never past the size limit."""
    try:
        with path.open("rb") as file:
            # Asking for the whole limit at once would allocate it for every small file.
            data = file.read(1 << 18)
            if len(data) == 1 << 18:
                data += file.read(MAX_BYTES)
    except OSError as error:
        raise CpuInputError(f"cannot read the file: {error.strerror}", path) from None
    except ValueError as error:
        raise CpuInputError(f"cannot read the file: {error}", path) from None
    if len(data) > MAX_BYTES:
        raise CpuInputError(f"the file is larger than the limit of {MAX_BYTES >> 20} MiB", path)
    return data


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def parse_xml(text: str, start: int = 0, end: int | None = None) -> ElementTree.Element:
    """Parse text[start:end]. Line numbers in errors count from the start of the whole text."""
    if dtd := _DTD.search(text):
        raise CpuInputError(
            "DTDs and entity declarations are refused; libvirt writes none",
            line=line_at(text, dtd.start()),
        )
    if text.count("<") > MAX_NODES:
        raise CpuInputError(_TOO_MANY)
    try:
        root = ElementTree.fromstring(text[start:end])
    except ElementTree.ParseError as error:
        raise CpuInputError(
            f"the XML is malformed or cut short: {expat.ErrorString(error.code)}",
            line=line_at(text, start) + error.position[0] - 1,
        ) from None
    parents = [root]
    for _ in range(MAX_DEPTH):
        parents = [child for parent in parents for child in parent if len(child)]
        if not parents:
            return root
    raise CpuInputError(_TOO_DEEP)


def parse_json(text: str, start: int = 0) -> tuple[Any, int]:
    """Parse the JSON value at `start`, and return it with the offset at which it ends."""
    if text.count(",") > MAX_NODES:
        raise CpuInputError(_TOO_MANY)
    try:
        value, end = json.JSONDecoder(object_pairs_hook=_unique_keys).raw_decode(text, start)
    except json.JSONDecodeError as error:
        message = f"the JSON is malformed or cut short: {error.msg}"
        raise CpuInputError(message, line=error.lineno) from None
    except RecursionError:
        raise CpuInputError(_TOO_DEEP) from None
    except ValueError:
        raise CpuInputError("the JSON holds a number that is too long") from None
    parents = [[value]]
    for _ in range(MAX_DEPTH + 1):
        parents = [
            list(child.values()) if isinstance(child, dict) else child
            for parent in parents
            for child in parent
            if isinstance(child, dict | list)
        ]
        if not parents:
            break
    else:
        raise CpuInputError(_TOO_DEEP)
    if _SURROGATE.search(json.dumps(value, ensure_ascii=False)):
        raise CpuInputError("the JSON holds a \\u escape that is only half of a character")
    return value, end


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result and result[key] != value:
            raise CpuInputError(f"the key {key!r} is given twice, with different values")
        result[key] = value
    return result
