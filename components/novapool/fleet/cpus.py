"""Reads the CPU descriptions that hosts name."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path

from novapool.cpu import (
    Catalogues,
    CpuInputError,
    Description,
    HostCpu,
    identify,
    parse_description,
    read_description,
)
from novapool.fleet.document import KeyPath
from novapool.fleet.errors import Location, Problem
from novapool.fleet.hosts import Host
from novapool.fleet.nfd import NfdCpu


def read_cpus(
    hosts: Mapping[str, Host],
    folder: Path,
    catalogues: Catalogues,
    locate: Callable[[KeyPath], Location],
    problems: list[Problem],
) -> dict[str, HostCpu]:
    """Reads each file once and identifies each distinct CPU once. Faults go to `problems`."""
    kinds: dict[tuple[tuple[str, ...], NfdCpu | None, str | None], list[str]] = {}
    for name, host in hosts.items():
        if host.cpu or host.nfd:
            kinds.setdefault((host.cpu, host.nfd, host.versions.libvirt), []).append(name)

    files: dict[str, Description | None] = {}
    identified: dict[tuple[tuple[Description, ...], str | None], HostCpu] = {}
    distinct: dict[HostCpu, HostCpu] = {}
    cpus: dict[str, HostCpu] = {}
    for (paths, nfd, libvirt), names in kinds.items():
        try:
            for path in paths:
                if path not in files:
                    files[path] = None
                    files[path] = read_description(folder / path)
            descriptions = tuple(found for path in paths if (found := files[path]) is not None)
            if len(descriptions) < len(paths):
                continue
            if nfd:
                descriptions += (parse_description(json.dumps(nfd.labels())),)
            if (descriptions, libvirt) not in identified:
                cpu = identify(descriptions, libvirt, catalogues)
                identified[descriptions, libvirt] = distinct.setdefault(cpu, cpu)
            cpus.update(dict.fromkeys(names, identified[descriptions, libvirt]))
        except CpuInputError as error:
            key = ["hosts", names[0], "cpu" if paths else "nfd"]
            problems.append(cpu_problem(error, locate(key), ".".join(key)))
    return cpus


def cpu_problem(error: CpuInputError, named_at: Location, key: str) -> Problem:
    source = f"{Location(str(error.path), error.line)}: " if error.path else ""
    return Problem(named_at, f"{key}: {source}{error.message}")
