"""Writes schema/ and docs/reference/fleet-keys.md from the models."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from novapool.fleet.json_schema import fleet_schema, hosts_schema
from novapool.fleet.model import Model
from novapool.fleet.schema import FleetFile
from novapool.fleet.settings import Settings
from novapool.fleet.validation import models_in

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "reference" / "fleet-keys.md"
HEAD = "<!-- scripts/generate_schema.py writes this page. -->\n# Fleet keys\n\n"


@dataclass(frozen=True)
class Key:
    path: str
    """Dotted, with `NAME` for a mapping's key and `[]` after a list of mappings."""
    field: FieldInfo


def keys_of(model: type[Model], prefix: str = "") -> Iterator[Key]:
    for name, field in model.model_fields.items():
        yield Key(prefix + name, field)
        if inner := next(models_in(field.annotation), None):
            origin = get_origin(field.annotation)
            step = ".NAME." if origin is dict else "[]." if origin is tuple else "."
            yield from keys_of(inner, prefix + name + step)


def key_reference() -> str:
    """Markdown. The keys that `defaults` and a pool share are listed once."""
    settings = list(keys_of(Settings))
    shared = {start + key.path for key in settings for start in ("defaults.", "pools.NAME.")}
    keys = [key for key in keys_of(FleetFile) if key.path not in shared]
    host = "hosts.NAME."
    tables = {
        "The fleet": [key for key in keys if not key.path.startswith(host)],
        "Settings, in `defaults` or a pool": settings,
        "A host": [
            Key(k.path.removeprefix(host), k.field) for k in keys if k.path.startswith(host)
        ],
    }
    return HEAD + "\n".join(
        f"## {title}\n\n| Key | Default | Meaning |\n|---|---|---|\n"
        + "".join(_row(key) for key in rows if key.field.description)
        for title, rows in tables.items()
    )


def _row(key: Key) -> str:
    choices = ", ".join(f"`{choice}`" for choice in _choices(key.field.annotation))
    meaning = (
        f"{key.field.description} One of {choices}." if "," in choices else key.field.description
    )
    return f"| `{key.path}` | {_default(key.field)} | {meaning} |\n"


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, tuple):
        value = ", ".join(value)
    if isinstance(value, Model) or value in (None, "", {}):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _choices(annotation: Any) -> Iterator[Any]:
    if get_origin(annotation) is Literal:
        yield from get_args(annotation)
    elif get_origin(annotation) is not dict:
        for argument in get_args(annotation):
            yield from _choices(argument)


def main() -> None:
    for name, schema in (("fleet", fleet_schema()), ("hosts", hosts_schema())):
        path = ROOT / "schema" / f"{name}.schema.json"
        path.write_text(json.dumps(schema, indent=2) + "\n", encoding="utf-8")
    PAGE.write_text(key_reference(), encoding="utf-8")


if __name__ == "__main__":
    main()
