"""A conversion as text: the fleet file, and the report that heads it."""

from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from novapool.base.words import comment_text
from novapool.fleet.hosts import Host, NfdCpu
from novapool.importers.mosk.convert import Conversion
from novapool.importers.mosk.notes import Kind, Note

_Dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


def fleet_text(conversion: Conversion) -> str:
    lines = ["Converted from an OpenStackDeployment by `novapool import-mosk`.", ""]
    comments = "".join(f"# {line}".rstrip() + "\n" for line in lines + report_lines(conversion))
    hosts = {"hosts": _host_entries(conversion.hosts)}
    return f"{comments}\n{_dump(conversion.settings, False)}{_dump(hosts, None)}"


def report_lines(conversion: Conversion) -> list[str]:
    lines: list[str] = []
    for kind in Kind:
        if notes := _in_order(note for note in conversion.notes if note.kind is kind):
            lines.append(f"{kind.value}:")
            lines += (f"- {f'{n.location}: ' if n.location else ''}{n.message}" for n in notes)
    return [comment_text(line) for line in lines]


def _in_order(notes: Iterable[Note]) -> list[Note]:
    return sorted(notes, key=lambda note: (note.location and note.location.line) or 0)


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
    text: str = yaml.dump(data, Dumper=_Dumper, sort_keys=False, default_flow_style=flow, width=100)
    return text
