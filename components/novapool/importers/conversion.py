"""The fleet that `import` or `import-mosk` made, as a file and as a report."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import yaml

from novapool.base.words import comment_text, name_some
from novapool.fleet.hosts import Host, NfdCpu
from novapool.readback.notes import Note, NoteKind


class Conversion(NamedTuple):
    source: str
    """Completes "Converted from" and "Differs from"."""
    command: str
    settings: dict[str, Any]
    """The fleet file without its hosts."""
    hosts: dict[str, Host]
    notes: list[Note]


def some(names: Iterable[str]) -> str:
    return name_some(sorted(names), 20)


def fleet_text(conversion: Conversion) -> str:
    lines = [f"Converted from {conversion.source} by `novapool {conversion.command}`.", ""]
    comments = "".join(f"# {line}".rstrip() + "\n" for line in lines + report_lines(conversion))
    hosts = {"hosts": _host_entries(conversion.hosts)}
    return f"{comments}\n{_dump(conversion.settings, False)}{_dump(hosts, None)}"


def report_lines(conversion: Conversion) -> list[str]:
    lines: list[str] = []
    by_line = sorted(conversion.notes, key=lambda note: (note.location and note.location.line) or 0)
    for kind in NoteKind:
        if notes := [note for note in by_line if note.kind is kind]:
            lines.append(f"{kind.value.format(source=conversion.source)}:")
            lines += (f"- {f'{n.location}: ' if n.location else ''}{n.message}" for n in notes)
    return [comment_text(line) for line in lines]


def _host_entries(hosts: Mapping[str, Host]) -> dict[str, Any]:
    # Equal CPUs are one object, which YAML writes once and then refers to.
    cpus: dict[NfdCpu, Any] = {}
    entries = {}
    for name, host in hosts.items():
        entry = entries[name] = host.model_dump(mode="json", exclude_defaults=True)
        if not host.labels:
            entry.pop("labels", None)
        if host.nfd:
            entry["nfd"] = cpus.setdefault(host.nfd, entry["nfd"])
    return entries


def _dump(data: Mapping[str, Any], flow: bool | None) -> str:
    return yaml.dump(
        data, None, yaml.CSafeDumper, sort_keys=False, default_flow_style=flow, width=100
    )
