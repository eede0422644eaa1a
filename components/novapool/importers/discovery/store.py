"""The hosts file and the folder of descriptions beside it.

Descriptions are written first, under names that nothing refers to yet, and one rename then replaces
the hosts file. So a run that ends at any point leaves either the old facts or the new ones.
"""

import os
import shutil
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from novapool.cpu import Catalogues
from novapool.fleet import Fleet, FleetError
from novapool.fleet.document import read_document, read_text
from novapool.fleet.fleet import Sources
from novapool.fleet.hosts import Host
from novapool.fleet.load import hosts_in, read_fleet, refuse_other_files
from novapool.fleet.schema import FleetFile
from novapool.fleet.validation import validate
from novapool.importers.discovery.hosts_text import hosts_text
from novapool.importers.discovery.merge import edited
from novapool.importers.discovery.readings import FILE_NAME


@dataclass(frozen=True)
class Store:
    fleet: Fleet
    """Without CPUs: a description that is lost or damaged must not stop its own repair."""
    path: Path
    text: str | None
    """The hosts file as it was read, if there is one."""

    @classmethod
    def open(cls, fleet_file: Path, output: Path | None = None) -> "Store":
        """The hosts start from `output` if that exists, and else from the fleet's own."""
        document = read_fleet(fleet_file)
        fleet_file = Path(document.file)
        refuse_other_files(document)
        data = {key: value for key, value in document.data.items() if not key.startswith("x-")}
        given = data.get("hosts")
        named = fleet_file.parent / given if isinstance(given, str) else None
        if (path := output or named) is None:
            message = (
                "`discover` writes a file of its own: set `hosts: hosts.yaml`, or move the hosts "
                "that are listed here to one with `--output hosts.yaml`"
            )
            raise FleetError.at(document.file, document.locate(["hosts"]).line, message)
        text = read_text(path) if path.exists() else None
        origin = path if text is not None else named
        hosts = hosts_in(read_document(origin)) if origin and origin.exists() else None
        data["hosts"] = hosts.data if hosts else given if given and not named else {}
        sources = Sources(document, hosts)
        spec = validate(FleetFile, data, sources.locate)
        if (base := (origin or fleet_file).parent) != path.parent:
            moved = {
                name: edited(host, cpu=[_moved(each, base, path.parent) for each in host.cpu])
                for name, host in spec.hosts.items()
            }
            spec = spec.model_copy(update={"hosts": moved})
        return cls(Fleet(spec, {}, Catalogues.builtin(), sources), path, text)

    @property
    def folder(self) -> Path:
        return self.path.with_name(f"{self.path.stem}.cpus")

    def save(self, hosts: Mapping[str, Host], files: Mapping[str, str]) -> None:
        for name, text in files.items():
            _replace(self.folder / name, text)
        if (read_text(self.path) if self.path.exists() else None) != self.text:
            raise FleetError.at(str(self.path), None, "changed during the scan; run it again")
        if self.text is None or hosts != self.fleet.hosts:
            _replace(self.path, hosts_text(hosts, self.text or ""))
        self._sweep({Path(path).name for host in hosts.values() for path in host.cpu})

    def _sweep(self, used: Collection[str]) -> None:
        """Hosts files that differ only in their suffix share the folder."""
        alike = (each for each in self.path.parent.iterdir() if each.stem == self.path.stem)
        named = b"".join(each.read_bytes() for each in alike if each.is_file())
        for file in self.folder.glob("*"):
            name = file.name
            if FILE_NAME.fullmatch(name) and name not in used and name.encode() not in named:
                file.unlink()

    def save_cpu_map(self, name: str, files: Mapping[str, str]) -> Path:
        target = self.folder / name
        if not target.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.folder, prefix=".") as scratch:
                for file, text in files.items():
                    _replace(Path(scratch, name, file), text)
                Path(scratch, name).rename(target)
        return target


def _moved(path: str, base: Path, folder: Path) -> str:
    return path if Path(path).is_absolute() else os.path.relpath(base / path, folder)


def _replace(path: Path, text: str) -> None:
    path, data = path.resolve(), text.encode()
    if path.exists() and path.read_bytes() == data:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with scratch.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
