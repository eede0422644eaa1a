"""Reads the programs of novapool.node, to ship them in a ConfigMap."""

import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files

_SIBLING = re.compile(r"^from \.(?: import )?([\w, ]+?)(?: import |$)", re.MULTILINE)


@cache
def source(name: str) -> str:
    return files("novapool.node").joinpath(name).read_text(encoding="utf-8")


def python_modules(modules: Iterable[str]) -> dict[str, str]:
    """These modules and the ones that they import, by file name."""
    found: dict[str, str] = {}
    for module in modules:
        found |= _with_imports(module)
    return found


@cache
def _with_imports(module: str) -> dict[str, str]:
    text = source(f"{module}.py")
    siblings = (name for names in _SIBLING.findall(text) for name in names.split(", "))
    return {f"{module}.py": text} | python_modules(siblings)
