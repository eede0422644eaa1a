"""Writes schema/ and the key reference in docs/fleet-file.md from the models."""

import json
from pathlib import Path

from novapool.fleet.json_schema import fleet_schema, hosts_schema
from novapool.fleet.reference import key_reference

ROOT = Path(__file__).resolve().parent.parent
MARKER = "<!-- scripts/generate_schema.py writes the rest of this page. -->\n"


def main() -> None:
    for name, schema in (("fleet", fleet_schema()), ("hosts", hosts_schema())):
        path = ROOT / "schema" / f"{name}.schema.json"
        path.write_text(json.dumps(schema, indent=2) + "\n", encoding="utf-8")
    manual = ROOT / "docs" / "fleet-file.md"
    written, _ = manual.read_text(encoding="utf-8").split(MARKER)
    manual.write_text(f"{written}{MARKER}\n{key_reference()}", encoding="utf-8")


if __name__ == "__main__":
    main()
