"""A fleet as one document that needs no other file. It names secrets, and holds none.

Running clusters store these documents, so every later release must unpack them.
"""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from novapool.cpu.files import parse_xml, reading
from novapool.fleet.document import Document
from novapool.fleet.fleet import Fleet, Sources
from novapool.fleet.load import fleet_from_data

_NAME = "the deployed fleet"


def pack(fleet: Fleet) -> str:
    """Equal fleets give equal text. Raises CpuInputError if a file has gone since it was loaded."""
    data = fleet.spec.model_dump(mode="json", exclude_unset=True)
    # They do not change what is deployed, and the rules are programs.
    for key in ("rules", "waivers", "discovery", "timeouts"):
        data.pop(key, None)
    texts: dict[str, str] = {}
    named: dict[str, str] = {}
    for _, host in sorted(data["hosts"].items()):
        for path in host.get("cpu", ()):
            if path not in named:
                with reading(fleet.hosts_folder / path) as text:
                    named[path] = texts.setdefault(text, f"cpus/{len(texts)}")
        if "cpu" in host:
            host["cpu"] = [named[path] for path in host["cpu"]]
    files = {name: text for text, name in texts.items()}
    if fleet.spec.cpu_map:
        data["cpu_map"] = "map"
        folder = fleet.folder / fleet.spec.cpu_map
        with reading(folder / "index.xml") as text:
            includes = parse_xml(text).findall("arch[@name='x86']//include")
        for name in ("index.xml", *(include.get("filename", "") for include in includes)):
            with reading(folder / name) as text:
                files[f"map/{name}"] = text
    return json.dumps({"fleet": data, "files": files}, sort_keys=True, separators=(",", ":"))


def unpack(text: str) -> Fleet:
    """Raises ValueError for other text, and FleetError if this release cannot load the fleet."""
    match json.loads(text):
        case {"fleet": dict(data), "files": dict(files)} if all(
            isinstance(each, str) for each in files.values()
        ):
            return _loaded(data, files)
    raise ValueError("this is not a packed fleet")


def _loaded(data: dict[str, Any], files: dict[str, str]) -> Fleet:
    with tempfile.TemporaryDirectory(prefix="novapool-") as temporary:
        for name, content in files.items():
            folder = Path(temporary, "map" if name.startswith("map/") else "cpus")
            folder.mkdir(exist_ok=True)
            (folder / Path(name).name).write_text(content, encoding="utf-8")
        fleet = fleet_from_data(data, temporary, _NAME)
    return replace(fleet, sources=Sources(Document(_NAME, {})))
