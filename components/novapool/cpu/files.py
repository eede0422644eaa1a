"""Reads and parses CPU descriptions and maps, within limits that no real one comes near."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.parsers import expat

from novapool.base import files

MAX_BYTES = 16 * 1024 * 1024
MAX_NODES = 200_000
MAX_NAMES = 2000
"""Flags in one CPU, and flags or models in one map."""

_TOO_MANY = f"the document has more than {MAX_NODES:,} tags or values; no CPU needs so many"
_DTD = re.compile(r"<!(?:DOCTYPE|ENTITY)")


class CpuInputError(Exception):
    """A CPU description or a CPU map that cannot be used, and where the fault is."""

    def __init__(self, message: str, path: Path | None = None, line: int | None = None) -> None:
        place = f"{path}:{line}" if line else path
        super().__init__(f"{place}: {message}" if path else message)
        self.message, self.path, self.line = message, path, line


class CpuInputErrors(CpuInputError):
    """The faults of several files, to be shown together."""

    def __init__(self, problems: Iterable[CpuInputError]) -> None:
        self.problems = tuple(dict.fromkeys(map(str, problems)))
        super().__init__("\n".join(self.problems))


@contextmanager
def reading(path: Path) -> Iterator[str]:
    """The file's text. A fault that is found in it gets the file's name."""
    try:
        yield files.read_text(path, MAX_BYTES)
    except (files.UnreadableError, CpuInputError) as error:
        raise CpuInputError(str(error), path, error.line) from None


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
    for _ in range(files.MAX_DEPTH):
        parents = [child for parent in parents for child in parent if len(child)]
        if not parents:
            return root
    raise CpuInputError(files.TOO_DEEP)


def attributes(element: ElementTree.Element, child: str) -> dict[str, str]:
    found = element.find(child)
    return {} if found is None else found.attrib


def child_text(element: ElementTree.Element, child: str) -> str | None:
    return element.findtext(child, "").strip() or None


def parse_json(text: str, start: int = 0) -> tuple[Any, int]:
    """Parse the JSON value at `start`, and return it with the offset at which it ends."""
    if text.count(",") > MAX_NODES:
        raise CpuInputError(_TOO_MANY)
    try:
        return files.parse_json(text, start)
    except files.UnreadableError as error:
        raise CpuInputError(str(error), line=error.line) from None
