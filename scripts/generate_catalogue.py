"""Write the catalogue of one libvirt release from its cpu_map folder.

python scripts/generate_catalogue.py 12.9.0 libvirt-12.9.0/src/cpu_map
"""

import argparse
import json
import sys
from pathlib import Path

from novapool.cpu import CpuInputError
from novapool.cpu.catalogue import ModelRow, parse_release, read_cpu_map

DATA = Path(__file__).parent.parent / "components/novapool/cpu/data"


def shorten(models: dict[str, ModelRow]) -> None:
    """Lets each row build on the largest earlier model that it contains."""
    earlier: dict[str, set[str]] = {}
    for name, row in models.items():
        flags = set(row["features"].split())
        contained = (other for other in earlier if earlier[other] <= flags)
        if base := max(contained, key=lambda other: len(earlier[other]), default=None):
            row["base"], row["features"] = base, " ".join(sorted(flags - earlier[base]))
        earlier[name] = flags


def catalogue_text(version: str, folder: Path) -> str:
    """JSON with one model to a line, so that a new release gives a diff that can be read."""
    table = read_cpu_map(folder)
    shorten(table["models"])
    head = {
        "source": f"The x86 files of src/cpu_map in libvirt {version}, https://libvirt.org",
        "licence": "LGPL-2.1-or-later, as its source; see COPYING.LESSER in this folder",
        "generated_by": "scripts/generate_catalogue.py; do not edit",
        "features": table["features"],
        "aliases": table["aliases"],
    }
    lines = [f" {json.dumps(key)}: {json.dumps(value)}," for key, value in head.items()]
    models = [f"  {json.dumps(name)}: {json.dumps(row)}" for name, row in table["models"].items()]
    return "\n".join(["{", *lines, ' "models": {', ",\n".join(models), " }", "}", ""])


def main() -> None:
    parser = argparse.ArgumentParser(description="Write the catalogue of one libvirt release.")
    parser.add_argument("version", help="the libvirt release, such as 12.9.0")
    parser.add_argument("cpu_map", type=Path, help="that release's cpu_map folder")
    parser.add_argument("--into", type=Path, default=DATA, help="the folder to write to")
    arguments = parser.parse_args()
    try:
        parse_release(arguments.version)
        text = catalogue_text(arguments.version, arguments.cpu_map)
    except CpuInputError as error:
        sys.exit(str(error))
    target = arguments.into / f"libvirt-{arguments.version}.json"
    target.write_text(text, encoding="utf-8")
    print(target)


if __name__ == "__main__":
    main()
