"""The x86 models and flags that each libvirt release knows, read from its cpu_map folder."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, cached_property, partial
from pathlib import Path
from typing import NamedTuple, TypedDict
from xml.etree.ElementTree import Element

from novapool.base.versions import copied_version, parse_version
from novapool.cpu.description import libvirt_flag, squeezed
from novapool.cpu.files import MAX_NAMES, CpuInputError, attributes, parse_xml, reading
from novapool.cpu.flags import ARCH_CAPABILITIES, SVM, mask, names, vmx_details


class ModelRow(TypedDict):
    vendor: str | None
    compat: bool
    retired: bool
    signatures: list[list[int]]
    base: str | None
    """An earlier model, to whose flags `features` adds. Only the built-in files name one."""
    features: str


class CpuMapTable(TypedDict):
    features: str
    aliases: dict[str, str]
    models: dict[str, ModelRow]


def read_cpu_map(folder: Path) -> CpuMapTable:
    """Read the x86 part of a cpu_map."""
    features: dict[str, None] = {}
    aliases: dict[str, str] = {}
    models: dict[str, ModelRow] = {}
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
            models[name] = _model(element, features, models)
        except ValueError as error:
            raise CpuInputError(f"the model {name} {error}", path) from None
    if not models:
        raise CpuInputError("the map defines no x86 model", folder / "index.xml")
    return {"features": " ".join(features), "aliases": aliases, "models": models}


def _model(element: Element, features: dict[str, None], models: dict[str, ModelRow]) -> ModelRow:
    parent = attributes(element, "model").get("name")
    if parent is not None and parent not in models:
        raise ValueError(f"inherits from {parent}, which is not defined before it")
    flags = set(models[parent]["features"].split() if parent else ())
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
    vendor = attributes(element, "vendor").get("name")
    if parent:
        vendor = vendor or models[parent]["vendor"]
        signatures = signatures or models[parent]["signatures"]
    return {
        "vendor": vendor,
        "compat": attributes(element, "check").get("partial") == "compat",
        "retired": attributes(element, "decode").get("host") == "off",
        "signatures": signatures,
        "base": None,
        "features": " ".join(sorted(flags)),
    }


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
    with reading(path) as text:
        return parse_xml(text)


LibvirtRelease = tuple[int, int]

_DATA = Path(__file__).parent / "data"


class CpuModel(NamedTuple):
    name: str
    vendor: str | None
    features: int
    compat: bool
    """libvirt judges this model by its own flags, not by QEMU's blockers."""
    retired: bool
    """libvirt still accepts the name, but describes no CPU with it."""
    signatures: frozenset[tuple[int, ...]]
    """The family and model numbers of the processors that it is named after."""


@dataclass(eq=False)
class Catalogue:
    """One CPU map. It is loaded when first asked about."""

    label: str
    release: LibvirtRelease | None
    load: Callable[[], CpuMapTable]

    @cached_property
    def _table(self) -> CpuMapTable:
        return self.load()

    @cached_property
    def flags(self) -> int:
        return mask(self._table["features"])

    @cached_property
    def vmx_details(self) -> int:
        return vmx_details(self.flags)

    @cached_property
    def has_compat_marks(self) -> bool:
        return any(model.compat for model in self.models.values())

    @property
    def aliases(self) -> dict[str, str]:
        """QEMU's and Linux's names for flags. libvirt accepts none of them."""
        return self._table["aliases"]

    @cached_property
    def models(self) -> dict[str, CpuModel]:
        """Models by lower-case name, in the map's order."""
        models: dict[str, CpuModel] = {}
        for name, row in self._table["models"].items():
            inherited = models[row["base"].lower()].features if row["base"] else 0
            models[name.lower()] = CpuModel(
                name,
                row["vendor"],
                inherited | mask(row["features"]),
                row["compat"],
                row["retired"],
                frozenset(map(tuple, row["signatures"])),
            )
        return models

    def model(self, name: str) -> CpuModel | None:
        return self.models.get(name.lower())


class Catalogues:
    """The catalogues that a fleet is judged with: those built in, or its own map."""

    def __init__(self, catalogues: Iterable[Catalogue]) -> None:
        self.all = tuple(sorted(catalogues, key=lambda catalogue: catalogue.release or (0, 0)))

    @staticmethod
    @cache
    def builtin() -> "Catalogues":
        found = {path.stem.removeprefix("libvirt-"): path for path in _DATA.glob("libvirt-*.json")}
        return Catalogues(
            Catalogue(f"libvirt {version}", parse_release(version), partial(_load_data, path))
            for version, path in found.items()
        )

    @staticmethod
    def from_cpu_map(folder: Path) -> "Catalogues":
        """A fleet's own map, which then applies to every host whatever its libvirt version."""
        table = read_cpu_map(folder)
        return Catalogues([Catalogue("the fleet's CPU map", None, lambda: table)])

    @property
    def newest(self) -> Catalogue:
        return self.all[-1]

    def around(self, release: LibvirtRelease | None) -> tuple[Catalogue, ...]:
        """The catalogue of this release, or else its one or two neighbours."""
        if release is None:
            return (self.newest,)
        older = [known for known in self.all if (known.release or release) <= release]
        newer = [known for known in self.all if (known.release or release) >= release]
        return tuple(dict.fromkeys(older[-1:] + newer[:1]))

    def definition(self, model: str, near: Catalogue | None = None) -> CpuModel | None:
        """A model as `near` defines it, or else as the closest catalogue that has it does."""
        if near and (own := near.model(model)):
            return own
        found = (catalogue.model(model) for catalogue in self._closest(near))
        return next(filter(None, found), None)

    def canonical_model(self, name: str) -> str | None:
        model = self.definition(name.strip())
        return model.name if model else None

    def suggest_models(self, name: str) -> list[str]:
        """Up to three known models that `name` may have meant, best first."""
        models = (model for catalogue in self.all for model in catalogue.models.values())
        known = {squeezed(model.name): model.name for model in models}
        wanted = squeezed(name)
        if wanted in known:
            return [known[wanted]]
        containing = sorted((key for key in known if len(wanted) > 3 and wanted in key), key=len)
        plain = [key for key in containing if not re.search(r"v\d+$", key)]
        found = dict.fromkeys([*plain, *get_close_matches(wanted, known, cutoff=0.7)])
        return [known[key] for key in found][:3]

    def knows_flag(self, name: str) -> bool:
        """Whether any catalogue has this flag. Like Nova, it ignores case and a leading sign."""
        bit = mask([name.lstrip("+-").lower()])
        return any(bit & catalogue.flags for catalogue in self._closest(None))

    def suggest_flag(self, name: str) -> str | None:
        """libvirt's name for a flag that is misspelt, or spelt as the kernel or QEMU does."""
        name = name.strip().lstrip("+-").lower()
        for candidate in (name, libvirt_flag(name), self.newest.aliases.get(name)):
            if candidate and self.knows_flag(candidate):
                return candidate
        known = {squeezed(flag): flag for catalogue in self.all for flag in names(catalogue.flags)}
        near = get_close_matches(squeezed(name), known, cutoff=0.75)
        return known[near[0]] if near else None

    def _closest(self, near: Catalogue | None) -> Iterator[Catalogue]:
        index = self.all.index(near or self.newest)
        yield from self.all[index:]
        yield from reversed(self.all[:index])


def parse_release(version: str) -> LibvirtRelease:
    """The major and minor number of a libvirt version. Raises CpuInputError."""
    try:
        version = copied_version("libvirt", version)
    except ValueError as error:
        raise CpuInputError(f"the libvirt version {error}") from None
    numbers = parse_version(version)
    cut_short = len(numbers) == 1 and not version.strip().endswith(str(numbers[0]))
    if not numbers or numbers[0] > 999 or cut_short:
        raise CpuInputError(f"{version!r} is not a libvirt version such as 10.0.0")
    return numbers[0], numbers[1] if len(numbers) > 1 else 0


def _load_data(path: Path) -> CpuMapTable:
    table: CpuMapTable = json.loads(path.read_text())
    return table


# Where QEMU's definition of a named model departs from libvirt's map. These flags come from the
# blockers in `virsh domcapabilities`, and count only if a host's facts do not hold QEMU's answer.

# The map puts these in models, yet QEMU can call the model usable without them.
QEMU_MAY_WAIVE = (
    SVM
    | ARCH_CAPABILITIES
    | mask("monitor acpi invtsc mpx rdtscp succor overflow-recov arch-capabilities")
)

# QEMU no longer has these models, although the map keeps them.
QEMU_REMOVED = ("Icelake-Client", "Icelake-Client-noTSX")

_QEMU_MAY_ADD = {
    "Haswell": mask("abm f16c rdrand"),
    "Broadwell": mask("abm f16c rdrand"),
    "Skylake-Server": mask("pku clflushopt"),
    "Cascadelake": mask("pku arch-capabilities ibrs-all mds-no rdctl-no skip-l1dfl-vmentry"),
    "Cooperlake": mask("avx-vnni"),
    "Snowridge": mask("mpx"),
    "EPYC": mask("npt nrip-save"),
    "Dhyana": mask("npt nrip-save"),
    "Opteron_G4": mask("npt nrip-save"),
    "Opteron_G5": mask("npt nrip-save"),
    "phenom": mask("abm npt pdpe1gb sse4a"),
    "core": mask("ss"),
    "n270": mask("ss"),
}


def qemu_may_add(model: str) -> int:
    """Flags that QEMU's definition of this model can have beyond the map's."""
    return next((flags for family, flags in _QEMU_MAY_ADD.items() if model.startswith(family)), 0)


def qemu_always_adds(model: str) -> int:
    """Those of them that every QEMU in use has. Without them Haswell would not be x86-64-v3."""
    return qemu_may_add(model) if model.startswith(("Haswell", "Broadwell")) else 0
