"""The hosts file and the folder of descriptions beside it.

Descriptions are written first, under names that nothing refers to yet, and one rename then replaces
the hosts file. So a run that ends at any point leaves either the old facts or the new ones.
"""

import json
import os
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from novapool.cpu import Catalogues
from novapool.fleet import Fleet, FleetError
from novapool.fleet.document import read_document
from novapool.fleet.fleet import Sources
from novapool.fleet.hosts import Host
from novapool.fleet.hosts_file import hosts_in
from novapool.fleet.load import refuse_other_files
from novapool.fleet.schema import FleetFile
from novapool.fleet.text import read_text
from novapool.fleet.validation import validate
from novapool.importers.discovery.merge import edited
from novapool.importers.discovery.readings import FILE_NAME

HEADER = "# Written by `novapool discover`, which keeps comments and what only a person can know."
_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9._/-]*")
_NOT_TEXT = {"null", "true", "false", "yes", "no", "on", "off", "y", "n"}
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

Place = tuple[str, ...]
"""Nothing for the file, a host, or a host and one of its keys."""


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
        document = read_document(fleet_file)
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


def hosts_text(hosts: Mapping[str, Host], old: str = "") -> str:
    above, beside = _comments(old, hosts)
    lines = above.pop((), []) if old else [HEADER]
    if lines:
        lines.append("")
    for name in sorted(hosts):
        entry = hosts[name].model_dump(mode="json", exclude_defaults=True)
        entry = {key: value for key, value in entry.items() if value}
        for place in [place for place in {*above, *beside} if place[0] == name]:
            if place[1:] and place[1] not in entry:
                above[(name,)] += above.pop(place, []) + beside.pop(place, [])
        blocks: dict[Place, list[str]] = {(name,): [f"{_scalar(name)}:{'' if entry else ' {}'}"]}
        for key, value in entry.items():
            blocks[name, key] = list(_block(key, value, "  "))
        for place, (first, *rest) in blocks.items():
            lines += ("  " * (len(place) - 1) + comment for comment in above.get(place, ()))
            lines += ["  ".join([first, *beside.get(place, ())]), *rest]
    return "\n".join(lines if hosts else [*lines, "{}"]) + "\n"


def _block(key: str, value: Any, indent: str) -> Iterator[str]:
    start = f"{indent}{_scalar(key)}:"
    if isinstance(value, dict):
        yield start
        for inner in sorted(value):
            yield from _block(inner, value[inner], f"{indent}  ")
    elif isinstance(value, list):
        yield start
        yield from (f"{indent}  - {_scalar(item)}" for item in value)
    else:
        yield f"{start} {_scalar(value)}"


def _scalar(value: object) -> str:
    if isinstance(value, str) and _PLAIN.fullmatch(value) and value.lower() not in _NOT_TEXT:
        return value
    return json.dumps(value, ensure_ascii=not str(value).isprintable())


def _comments(
    text: str, hosts: Mapping[str, Host]
) -> tuple[dict[Place, list[str]], dict[Place, list[str]]]:
    """The comments above and beside each place. Those inside a key's value move up to the key."""
    above: dict[Place, list[str]] = defaultdict(list)
    beside: dict[Place, list[str]] = defaultdict(list)
    if "#" not in text:
        return above, beside
    try:
        starts, ends = _layout(text, hosts)
    except yaml.YAMLError:  # JSON that is not YAML, which has no comments.
        return above, beside
    place: Place = ()
    waiting: list[str] = []
    for number, line in enumerate(text.split("\n")):
        comment = "".join(line[ends.get(number, 0) :].partition("#")[1:]).rstrip()
        if number not in ends:
            waiting += [comment] if comment else []
            if not comment and not place:
                above[()] += waiting
                waiting = []
            continue
        # What stands above the first host is the file's header, unless a blank line parts them.
        is_header = not place and not above[()]
        place = starts.get(number, place)
        above[() if is_header else place] += waiting
        waiting = []
        if comment:
            (beside if number in starts else above)[place].append(comment)
    above[place] += waiting
    return above, beside


def _layout(text: str, hosts: Mapping[str, Host]) -> tuple[dict[int, Place], dict[int, int]]:
    """The lines on which places start, and the column at which each line's data ends."""
    ends: dict[int, int] = {}
    for token in yaml.scan(text, Loader=_Loader):
        start, end = token.start_mark, token.end_mark
        if start.index < end.index:
            ends |= dict.fromkeys(range(start.line, end.line), len(text))
            if end.column:
                ends[end.line] = end.column
    pairs = _pairs(yaml.compose(text, Loader=_Loader))
    pairs = next((_pairs(value) for key, value in pairs if key.value == "hosts"), pairs)
    starts: dict[int, Place] = {}
    for host, entry in pairs:
        if host.value in hosts:
            starts.setdefault(host.start_mark.line, (host.value,))
            for key, _ in _pairs(entry):
                if key.start_mark.line > host.start_mark.line:
                    starts.setdefault(key.start_mark.line, (host.value, key.value))
    return starts, ends


def _pairs(node: Any) -> list[Any]:
    return list(node.value) if isinstance(node, yaml.MappingNode) else []
