"""The x86 models and flags that each libvirt release knows."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path

from novapool.cpu.cpu_map import Table, read_cpu_map
from novapool.cpu.errors import CpuInputError
from novapool.cpu.flags import mask, names, vmx_details
from novapool.cpu.spelling import libvirt_flag, squeezed

Release = tuple[int, int]

_DATA = Path(__file__).parent / "data"


@dataclass(frozen=True, slots=True)
class Model:
    name: str
    vendor: str | None
    features: int
    compat: bool
    """libvirt judges this model by its own flags, not by QEMU's blockers."""
    retired: bool
    """libvirt still accepts the name, but describes no CPU with it."""
    signatures: frozenset[tuple[int, ...]]
    """The family and model numbers of the processors that it is named after."""


class Catalogue:
    """One CPU map. It is loaded when first asked about."""

    def __init__(self, label: str, release: Release | None, load: Callable[[], Table]) -> None:
        self.label = label
        self.release = release
        self._load = load

    def __repr__(self) -> str:
        return f"Catalogue({self.label!r})"

    @cached_property
    def _table(self) -> Table:
        return self._load()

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
    def models(self) -> dict[str, Model]:
        """Models by lower-case name, in the map's order."""
        models: dict[str, Model] = {}
        for name, row in self._table["models"].items():
            inherited = models[row["base"].lower()].features if row["base"] else 0
            models[name.lower()] = Model(
                name,
                row["vendor"],
                inherited | mask(row["features"]),
                row["compat"],
                row["retired"],
                frozenset(map(tuple, row["signatures"])),
            )
        return models

    def model(self, name: str) -> Model | None:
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

    def around(self, release: Release | None) -> tuple[Catalogue, ...]:
        """The catalogue of this release, or else its one or two neighbours."""
        if release is None:
            return (self.newest,)
        older = [each for each in self.all if (each.release or release) <= release]
        newer = [each for each in self.all if (each.release or release) >= release]
        return tuple(dict.fromkeys(older[-1:] + newer[:1]))

    def definition(self, model: str, near: Catalogue | None = None) -> Model | None:
        """A model as `near` defines it, or else as the closest catalogue that has it does."""
        return next(filter(None, (each.model(model) for each in self._closest(near))), None)

    def canonical_model(self, name: str) -> str | None:
        model = self.definition(name.strip())
        return model.name if model else None

    def suggest_models(self, name: str) -> list[str]:
        """Up to three known models that `name` may have meant, best first."""
        known = {squeezed(m.name): m.name for each in self.all for m in each.models.values()}
        wanted = squeezed(name)
        if wanted in known:
            return [known[wanted]]
        containing = sorted((key for key in known if len(wanted) > 3 and wanted in key), key=len)
        plain = [key for key in containing if not re.search(r"v\d+$", key)]
        found = dict.fromkeys([*plain, *_close_matches(wanted, known, 0.7)])
        return [known[key] for key in found][:3]

    def knows_flag(self, name: str) -> bool:
        """Whether any catalogue has this flag. Like Nova, it ignores case and a leading sign."""
        bit = mask([name.lstrip("+-").lower()])
        return any(bit & each.flags for each in self._closest(None))

    def suggest_flag(self, name: str) -> str | None:
        """libvirt's name for a flag that is misspelt, or spelt as the kernel or QEMU does."""
        name = name.strip().lstrip("+-").lower()
        for candidate in (name, libvirt_flag(name), self.newest.aliases.get(name)):
            if candidate and self.knows_flag(candidate):
                return candidate
        known = {squeezed(flag): flag for each in self.all for flag in names(each.flags)}
        return next((known[key] for key in _close_matches(squeezed(name), known, 0.75)), None)

    def _closest(self, near: Catalogue | None) -> Iterator[Catalogue]:
        index = self.all.index(near or self.newest)
        yield from self.all[index:]
        yield from reversed(self.all[:index])


def parse_release(version: str) -> Release:
    """The major and minor number of `10.0.0`, `10.0.0-2ubuntu8.5`, `1:9.0.0` or `10000000`."""
    text = version.strip()
    if re.fullmatch(r"[0-9]{7,8}", text):
        return int(text) // 1_000_000, int(text) // 1000 % 1000
    match = re.match(r"(?:v|[0-9]+:)?([0-9]{1,3})(?:\.([0-9]{1,3})|$)", text)
    if not match:
        raise CpuInputError(f"{version!r} is not a libvirt version such as 10.0.0")
    return int(match[1]), int(match[2] or 0)


def _load_data(path: Path) -> Table:
    table: Table = json.loads(path.read_bytes())
    return table


def _close_matches(word: str, known: Iterable[str], cutoff: float) -> list[str]:
    from difflib import get_close_matches

    return get_close_matches(word, list(known), 3, cutoff)
