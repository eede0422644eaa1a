"""The hosts file and the folder of descriptions beside it.

Descriptions are written first, under names that nothing refers to yet, and one rename then replaces
the hosts file. So a run that ends at any point leaves either the old facts or the new ones.
"""

import os
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from novapool.cpu import Catalogues
from novapool.fleet import Fleet, FleetError
from novapool.fleet.document import read_document, read_text
from novapool.fleet.fleet import Sources
from novapool.fleet.hosts import Host
from novapool.fleet.load import fleet_keys, hosts_in, read_fleet
from novapool.fleet.schema import FleetFile
from novapool.fleet.validation import validate
from novapool.importers.discovery.merge import edited
from novapool.render.dump import NOT_TEXT, UNFOLDED
from novapool.snapshot.readings import FILE_NAME

_HEADER = "# Written by `novapool discover`, which keeps comments and what only a person can know."
_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9._/-]*")

_Spot = tuple[str, ...]
"""Where a comment stands: nothing for the file, a host, or a host and one of its keys."""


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
        data = fleet_keys(document)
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
                name: edited(host, cpu=[_moved(file, base, path.parent) for file in host.cpu])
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
        alike = (file for file in self.path.parent.iterdir() if file.stem == self.path.stem)
        named = b"".join(file.read_bytes() for file in alike if file.is_file())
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


class _HostsDumper(yaml.SafeDumper):
    """Indents lists, and quotes all text that any reader could take for something else."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def represent_text(self, text: str) -> yaml.ScalarNode:
        is_plain = _PLAIN.fullmatch(text) and text.lower() not in NOT_TEXT
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if is_plain else '"')


_HostsDumper.add_representer(str, _HostsDumper.represent_text)


def hosts_text(hosts: Mapping[str, Host], old: str = "") -> str:
    """Sorted, one fact to a line, with the old text's comments."""
    entries = {name: _entry(hosts[name]) for name in sorted(hosts)}
    text = yaml.dump(
        entries, None, _HostsDumper, sort_keys=False, allow_unicode=True, width=UNFOLDED
    )
    above, beside = _comments(old, hosts)
    lines = above.pop((), []) if old else [_HEADER]
    if lines:
        lines.append("")
    for spot in sorted({*above, *beside}):
        if spot[1:] and spot[1] not in entries[spot[0]]:  # The key is gone, so its host gets them.
            above[spot[:1]] += above.pop(spot, []) + beside.pop(spot, [])
    starts = _starts(yaml.compose(text, yaml.CBaseLoader), hosts) if above or beside else {}
    for number, line in enumerate(text.splitlines()):
        spot = starts.get(number, ())
        lines += ("  " * (len(spot) - 1) + comment for comment in above.get(spot, ()))
        lines.append("  ".join([line, *beside.get(spot, ())]))
    return "\n".join(lines) + "\n"


def _entry(host: Host) -> dict[str, Any]:
    entry = host.model_dump(mode="json", exclude_defaults=True)
    return {key: _sorted(value) for key, value in entry.items() if value}


def _sorted(value: Any) -> Any:
    return {key: _sorted(value[key]) for key in sorted(value)} if isinstance(value, dict) else value


def _comments(
    text: str, hosts: Mapping[str, Host]
) -> tuple[dict[_Spot, list[str]], dict[_Spot, list[str]]]:
    """The comments above and beside each spot. Those inside a key's value move up to the key."""
    above: dict[_Spot, list[str]] = defaultdict(list)
    beside: dict[_Spot, list[str]] = defaultdict(list)
    if "#" not in text:
        return above, beside
    try:
        starts, ends = _layout(text, hosts)
    except yaml.YAMLError:  # JSON that is not YAML, which has no comments.
        return above, beside
    spot: _Spot = ()
    waiting: list[str] = []
    for number, line in enumerate(text.split("\n")):
        comment = "".join(line[ends.get(number, 0) :].partition("#")[1:]).rstrip()
        if number not in ends:
            waiting += [comment] if comment else []
            if not comment and not spot:
                above[()] += waiting
                waiting = []
            continue
        # What stands above the first host is the file's header, unless a blank line parts them.
        is_header = not spot and not above[()]
        spot = starts.get(number, spot)
        above[() if is_header else spot] += waiting
        waiting = []
        if comment:
            (beside if number in starts else above)[spot].append(comment)
    above[spot] += waiting
    return above, beside


def _layout(text: str, hosts: Mapping[str, Host]) -> tuple[dict[int, _Spot], dict[int, int]]:
    """The lines on which spots start, and the column at which each line's data ends."""
    ends: dict[int, int] = {}
    for token in yaml.scan(text, Loader=yaml.CBaseLoader):
        start, end = token.start_mark, token.end_mark
        if start.index < end.index:
            ends |= dict.fromkeys(range(start.line, end.line), len(text))
            if end.column:
                ends[end.line] = end.column
    root = yaml.compose(text, yaml.CBaseLoader)
    root = next((value for key, value in _pairs(root) if key.value == "hosts"), root)
    return _starts(root, hosts), ends


def _starts(root: Any, hosts: Mapping[str, Host]) -> dict[int, _Spot]:
    starts: dict[int, _Spot] = {}
    for host, entry in _pairs(root):
        if host.value in hosts:
            starts.setdefault(host.start_mark.line, (host.value,))
            for key, _ in _pairs(entry):
                if key.start_mark.line > host.start_mark.line:
                    starts.setdefault(key.start_mark.line, (host.value, key.value))
    return starts


def _pairs(node: Any) -> list[Any]:
    return list(node.value) if isinstance(node, yaml.MappingNode) else []
