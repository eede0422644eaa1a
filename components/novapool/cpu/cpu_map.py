"""libvirt's cpu_map folder, read into the plain table that a catalogue is built from."""

from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict
from xml.etree.ElementTree import Element

from novapool.cpu.errors import CpuInputError
from novapool.cpu.files import MAX_NAMES, parse_xml, read_text


class ModelRow(TypedDict):
    vendor: str | None
    compat: bool
    retired: bool
    signatures: list[list[int]]
    base: str | None
    features: str


class Table(TypedDict):
    features: str
    aliases: dict[str, str]
    models: dict[str, ModelRow]


def read_cpu_map(folder: Path) -> Table:
    """Read the x86 part of a cpu_map. A model's row lists what it adds to its `base`."""
    features: dict[str, None] = {}
    aliases: dict[str, str] = {}
    models: dict[str, ModelRow] = {}
    expanded: dict[str, frozenset[str]] = {}
    for path, element in _definitions(folder):
        name = element.get("name")
        if not name:
            raise CpuInputError(f"a <{element.tag}> has no name", path)
        if max(len(features), len(models)) >= MAX_NAMES:
            raise CpuInputError(f"the map has more than {MAX_NAMES:,} features or models", path)
        if element.tag == "feature":
            features[name] = None
            aliases.update((alias.get("name", ""), name) for alias in element.findall("alias"))
            continue
        try:
            if name in models:
                raise ValueError("is defined twice")
            models[name], expanded[name] = _model(element, features, models, expanded)
        except ValueError as error:
            raise CpuInputError(f"the model {name} {error}", path) from None
    if not models:
        raise CpuInputError("the map defines no x86 model", folder / "index.xml")
    return {"features": " ".join(features), "aliases": aliases, "models": models}


def _model(
    element: Element,
    features: dict[str, None],
    models: dict[str, ModelRow],
    expanded: dict[str, frozenset[str]],
) -> tuple[ModelRow, frozenset[str]]:
    parent = _attribute(element, "model", "name")
    if parent is not None and parent not in models:
        raise ValueError(f"inherits from {parent}, which is not defined before it")
    flags = set(expanded[parent]) if parent else set()
    for feature in element.findall("feature"):
        name = feature.get("name", "")
        if name not in features:
            raise ValueError(f"needs the feature {name!r}, which the map does not define")
        if "yes" not in (feature.get("removed"), feature.get("added")):
            flags.add(name)
    try:
        signatures = [
            [int(signature.get("family", "")), int(signature.get("model", ""))]
            for signature in element.findall("signature")
        ]
    except ValueError:
        raise ValueError("has a signature without a decimal family and model") from None
    vendor = _attribute(element, "vendor", "name")
    if parent:
        vendor = vendor or models[parent]["vendor"]
        signatures = signatures or models[parent]["signatures"]
    # Rows stay short when each builds on the largest earlier model that it contains.
    base = max(
        (name for name in models if expanded[name] <= flags),
        key=lambda name: len(expanded[name]),
        default=None,
    )
    row: ModelRow = {
        "vendor": vendor,
        "compat": _attribute(element, "check", "partial") == "compat",
        "retired": _attribute(element, "decode", "host") == "off",
        "signatures": signatures,
        "base": base,
        "features": " ".join(sorted(flags - expanded[base] if base else flags)),
    }
    return row, frozenset(flags)


def _attribute(element: Element, child: str, name: str) -> str | None:
    found = element.find(child)
    return None if found is None else found.get(name)


def _definitions(folder: Path) -> Iterator[tuple[Path, Element]]:
    index = folder / "index.xml"
    if not index.is_file():
        raise CpuInputError(
            "this is not a cpu_map folder: it has no index.xml "
            "(libvirt installs one at /usr/share/libvirt/cpu_map)",
            folder,
        )
    includes = _parse(index).findall("arch[@name='x86']//include")
    for name in dict.fromkeys(include.get("filename", "") for include in includes):
        if not name or Path(name).name != name:
            raise CpuInputError(f"the include {name!r} is not a file of this folder", index)
        for element in _parse(folder / name):
            if element.tag in ("feature", "model"):
                yield folder / name, element


def _parse(path: Path) -> Element:
    try:
        return parse_xml(read_text(path))
    except CpuInputError as error:
        raise CpuInputError(error.message, path, error.line) from None
