"""Loads a fleet file, its hosts and their CPU descriptions."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from novapool.cpu import (
    Catalogues,
    CpuInputError,
    Description,
    HostCpu,
    identify,
    read_description,
)
from novapool.fleet.document import Document, read_document
from novapool.fleet.errors import FleetError, Location, Problem
from novapool.fleet.fleet import Fleet, Sources
from novapool.fleet.schema import FleetFile
from novapool.fleet.validation import validate


def load_fleet(path: str | Path) -> Fleet:
    """Read a fleet file. Raises FleetError, with every problem, if it cannot be used."""
    path = Path(path)
    return _load(read_document(path), path.parent)


def fleet_from_data(data: Mapping[str, Any], folder: str | Path = ".") -> Fleet:
    """A fleet from data shaped like a fleet file; its paths are relative to `folder`."""
    return _load(Document("<fleet>", dict(data)), Path(folder))


def _load(document: Document, folder: Path) -> Fleet:
    data = document.data
    if not isinstance(data, dict):
        found = "is empty" if data is None else "is not a mapping"
        raise FleetError.at(document.file, 1, f"{found}; a fleet file starts with `version: 1`")
    sources, hosts_folder = Sources(document), folder
    problems: list[Problem] = []
    if isinstance(data.get("hosts"), str):
        path = folder / data["hosts"]
        try:
            sources, hosts_folder = Sources(document, _read_hosts(path)), path.parent
        except FleetError as error:
            named_at = f" (named at {document.locate(['hosts'])})"
            problems += (
                p if p.location.line else dataclasses.replace(p, message=p.message + named_at)
                for p in error.problems
            )
        data = {**data, "hosts": sources.hosts.data if sources.hosts else {}}
    # Keys that start with `x-` are a place for YAML anchors.
    data = {key: value for key, value in data.items() if not key.startswith("x-")}
    try:
        spec = validate(FleetFile, data, sources.locate)
    except FleetError as error:
        raise FleetError([*problems, *error.problems]) from None
    catalogues = Catalogues.builtin()
    if spec.cpu_map:
        try:
            catalogues = Catalogues.from_cpu_map(folder / spec.cpu_map)
        except CpuInputError as error:
            problems.append(_cpu_problem(error, document.locate(["cpu_map"]), "cpu_map"))
    cpus = _read_cpus(spec, hosts_folder, catalogues, sources, problems)
    if problems:
        raise FleetError(problems)
    return Fleet(spec, cpus, catalogues, sources)


def _read_hosts(path: Path) -> Document:
    document = read_document(path)
    if document.data is None:
        # A truncated file must not read as "remove every host".
        raise FleetError.at(document.file, None, "is empty; for no hosts, write `{}`")
    return document


def _read_cpus(
    spec: FleetFile,
    folder: Path,
    catalogues: Catalogues,
    sources: Sources,
    problems: list[Problem],
) -> dict[str, HostCpu]:
    """Reads each file once and identifies each distinct CPU once."""
    kinds: dict[tuple[tuple[str, ...], str | None], list[str]] = {}
    for name, host in spec.hosts.items():
        if host.cpu:
            kinds.setdefault((host.cpu, host.versions.libvirt), []).append(name)

    files: dict[str, Description | None] = {}
    identified: dict[tuple[tuple[Description, ...], str | None], HostCpu] = {}
    distinct: dict[HostCpu, HostCpu] = {}
    cpus: dict[str, HostCpu] = {}
    for (paths, libvirt), names in kinds.items():
        try:
            for path in paths:
                if path not in files:
                    files[path] = None
                    files[path] = read_description(folder / path)
            descriptions = tuple(found for path in paths if (found := files[path]) is not None)
            if len(descriptions) < len(paths):
                continue
            if (descriptions, libvirt) not in identified:
                cpu = identify(descriptions, libvirt, catalogues)
                identified[descriptions, libvirt] = distinct.setdefault(cpu, cpu)
            cpus.update(dict.fromkeys(names, identified[descriptions, libvirt]))
        except CpuInputError as error:
            named_at = sources.locate(["hosts", names[0], "cpu"])
            problems.append(_cpu_problem(error, named_at, f"hosts.{names[0]}.cpu"))
    return cpus


def _cpu_problem(error: CpuInputError, named_at: Location, key: str) -> Problem:
    source = f"{Location(str(error.path), error.line)}: " if error.path else ""
    return Problem(named_at, f"{key}: {source}{error.message}")
