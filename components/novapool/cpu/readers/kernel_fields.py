"""The `label: value` fields of /proc/cpuinfo and lscpu, in any language and below any title."""

# ruff: noqa: RUF001

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from novapool.cpu.files import CpuInputError
from novapool.cpu.readers.flags_line import unfolded

# lscpu's labels in the languages of util-linux 2.38. Other fields are known by their values.
_TRANSLATED = {
    "architecture": "architektura, arkitektur, architektur, arquitectura, arhitektura, mimari, "
    "アーキテクチャ, architectuur, arquitetura, архитектура, архітектура, kiến trúc, 架构, 架構",
    "vendor id": "id výrobce, leverandør-id, anbieterkennung, id de fabricante, id do fabricante, "
    "fabrikatzailearen ida, identifiant constructeur, id proizvođača, id pembuat, ベンダー id, "
    "producent-id, id producenta, id de fornecedor, id прроизводителя, id производителя, "
    "tillverkar-id, sağlayıcı kimliği, ідентифікатор виробника, id nhà sản xuất, 厂商 id, "
    "供應商識別號",
    "cpu family": "rodina cpu, cpu-familie, prozessorfamilie, familia de cpu, cpu familia, "
    "famille de processeur, familia do cpu, familija cpu-a, keluarga cpu, cpu ファミリー, "
    "rodzina cpu, família da cpu, семейство цпу, cpu-familj, İşlemci ailesi, "
    "сімейство процесорів, họ cpu, cpu 系列, cpu 家族",
    "model": "modell, modelo, modeloa, malli, modèle, モデル, модель, mô hình, 型号, 型號",
    "model name": "název modelu, modelnavn, modellname, nombre del modelo, mallinimi, ime modela, "
    "nom de modèle, モデル名, modelnaam, nazwa modelu, nome do modelo, имя модели, modellnamn, "
    "modem ismi, назва моделі, tên mô hình, 型号名称",
    "stepping": "modelserie, revisión, stepping-a, révision, ステッピング, wersja, passos, step, "
    "степпинг, stegning, adımlama, модифікація, bước, 步进, 製程",
}
_ENGLISH = (
    "microcode, flags, features, cpu, processor, address sizes, "
    "cpu implementer, cpu part, cpu variant, cpu revision"
)
_KEYS = {key: key for key in (*_ENGLISH.split(", "), *_TRANSLATED)} | {
    label.lower(): key for key, labels in _TRANSLATED.items() for label in labels.split(", ")
}
_ARCH = re.compile(
    r"x86[_-]64|amd64|i[3-6]86|aarch64|arm(64|v\w+)|(ppc|s390|riscv|loongarch|mips|sparc)\w*", re.I
)
_BY_VALUE = {
    "flags": re.compile(r"(fpu|fp asimd) .*"),
    "address sizes": re.compile(r"[0-9]+ bits physical.*"),
}
_NUMBERS = ("cpu family", "model", "stepping")
_LINE = re.compile(r"([^:\uff1a]{1,60})[:\uff1a][ \t]*")
_CONTINUATION = re.compile(r"(?=.*\S)[a-z0-9_ \t]+")
_MOST_FOLDS = 400


class Field(NamedTuple):
    key: str
    """The English label, in lower case."""
    value: str
    label: str
    line: int | None = None

    @property
    def is_translated(self) -> bool:
        return _plain(self.label) != self.key


def text_fields(text: str) -> list[Field]:
    lines, found = text.split("\n"), []
    for number, line in enumerate(lines, 1):
        if (start := _LINE.match(line)) and (field := _field(start[1], line[start.end() :])):
            if field.key in ("flags", "features"):
                rest = takewhile(_CONTINUATION.fullmatch, lines[number : number + _MOST_FOLDS])
                field = field._replace(value=unfolded([line, *rest], start.end()))
            found.append(field._replace(line=number))
    # Where the text stops within a later processor's line, the earlier ones have said it whole.
    if found and not text.endswith("\n"):
        last = found[-1]
        if any(f.key == last.key and f.value.startswith(last.value) for f in found[:-1]):
            found.pop()
    return _without_titles(found)


def json_fields(entries: object) -> Iterator[Field]:
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise CpuInputError("`lscpu` must be a list of objects with `field` and `data`")
    for entry in entries:
        data = entry.get("data")
        if data is not None and (field := _field(str(entry.get("field")), str(data))):
            yield field
        yield from json_fields(entry.get("children") or [])


def fields_of(values: Iterable[tuple[str, str]]) -> list[Field]:
    return [Field(key, value, key) for key, value in values if value]


def _plain(label: str) -> str:
    return label.strip(" \t\xa0:\uff1a").lower().replace("_", " ")


def _field(label: str, value: str) -> Field | None:
    value = value.strip()
    by_value = (key for key, pattern in _BY_VALUE.items() if pattern.fullmatch(value))
    key = _KEYS.get(_plain(label)) or next(by_value, None)
    return Field(key, value, label.strip()) if key else None


def _without_titles(found: list[Field]) -> list[Field]:
    """A person's heading, such as `Model: PowerEdge R640`, can have the label of a field."""
    found = [
        field
        for field in found
        if (field.key != "architecture" or _ARCH.fullmatch(field.value))
        and (field.key != "processor" or field.value.isdecimal())
    ]
    start = next((n for n, f in enumerate(found) if f.key in ("architecture", "processor")), 0)
    below = {field.key for field in found[start:]}
    found = [field for field in found[:start] if field.key not in below] + found[start:]
    numbered = {field.key for field in found if field.key in _NUMBERS and field.value.isdecimal()}
    return [field for field in found if field.key not in numbered or field.value.isdecimal()]
