"""Loads a fleet, its hosts and their CPU descriptions."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from novapool.base.data import grouped
from novapool.base.progress import tracked
from novapool.cpu import (
    Catalogues,
    CpuInputError,
    Description,
    HostCpu,
    identify,
    parse_description,
    read_description,
)
from novapool.fleet.document import Document, Locate, read_document
from novapool.fleet.errors import FleetError, Problem, quotable
from novapool.fleet.fleet import Fleet, Sources
from novapool.fleet.hosts import Host
from novapool.fleet.releases import find_release
from novapool.fleet.schema import FleetFile, FleetSpec
from novapool.fleet.validation import validate


def load_fleet(source: FleetSpec | str | Path) -> Fleet:
    """Read a YAML or JSON fleet file, a Python file that defines `fleet`, or that `fleet` itself.

    Raises FleetError, with every problem, if it cannot be used.
    """
    problems: list[Problem] = []
    document = read_fleet(source, problems)
    return _load(document, Path(document.file).parent, problems)


def fleet_from_data(
    data: Mapping[str, Any], folder: str | Path = ".", name: str = "<fleet>"
) -> Fleet:
    """A fleet from data shaped like a fleet file. Its paths are relative to `folder`, and messages
    call it `name`."""
    return _load(Document(name, dict(data)), Path(folder), [])


def read_fleet(source: FleetSpec | str | Path, duplicates: list[Problem] | None = None) -> Document:
    """The fleet as it is written. Its paths are relative to the document's file."""
    if not isinstance(source, FleetSpec) and not is_python(source):
        return read_document(Path(source), duplicates)
    from novapool.fleet.python import declaration_of, read_python

    found = declaration_of(source) if isinstance(source, FleetSpec) else read_python(Path(source))
    # As text, which is how a YAML file's version arrives.
    found.data["version"] = str(found.data.get("version", 1))
    return found


def is_python(path: str | Path) -> bool:
    return Path(path).suffix.lower() == ".py"


def read_named_hosts(
    fleet: Document, folder: Path, problems: list[Problem]
) -> tuple[Document | None, Path]:
    """The hosts file that a fleet file names, if it can be read, and its folder."""
    path = folder / fleet.data["hosts"]
    try:
        return hosts_in(read_document(path, problems)), path.parent
    except FleetError as error:
        named_at = f" (named at {fleet.locate(['hosts'])})"
        problems += (
            p if p.location.line else p._replace(message=p.message + named_at)
            for p in error.problems
        )
        return None, folder


def _load(document: Document, folder: Path, problems: list[Problem]) -> Fleet:
    data = fleet_keys(document)
    hosts, hosts_folder = None, folder
    if isinstance(data.get("hosts"), str):
        hosts, hosts_folder = read_named_hosts(document, folder, problems)
        data["hosts"] = hosts.data if hosts else {}
    sources = Sources(document, hosts)
    try:
        spec = validate(FleetFile, data, sources.locate)
    except FleetError as error:
        problems += error.problems
        described = _with_files(data.get("hosts"))
        read_cpus(described, hosts_folder, Catalogues.builtin(), sources.locate, problems)
        raise FleetError(problems) from None
    faults = list(spec.control_plane.beyond(find_release(spec.openstack_release)))
    if any(layer.nova_conf for layer in (spec.defaults, *spec.pools.values())):
        from novapool.fleet.nova_options.review import overlaps_in, secrets_in

        faults += (*secrets_in(spec), *overlaps_in(spec))
    problems += (Problem(document.locate(path), f"{'.'.join(path)}: {why}") for path, why in faults)
    catalogues = Catalogues.builtin()
    if spec.cpu_map:
        try:
            catalogues = Catalogues.from_cpu_map(folder / spec.cpu_map)
        except CpuInputError as error:
            problems.append(Problem(document.locate(["cpu_map"]), f"cpu_map: {error}"))
    cpus = read_cpus(spec.hosts, hosts_folder, catalogues, sources.locate, problems)
    rule_files = {}
    for file in spec.rules:
        from novapool.fleet.python import run_file

        try:
            rule_files[str(folder / file)] = run_file(folder / file)
        except FleetError as error:
            problems += error.problems
    if problems:
        raise FleetError(problems)
    folders = folder.absolute(), hosts_folder.absolute()
    return Fleet(spec, cpus, catalogues, sources, {}, rule_files, *folders).with_stand_ins()


def _with_files(hosts: object) -> dict[str, Host]:
    """Of an invalid fleet, the hosts whose CPU files can be checked all the same."""
    found = {}
    for name, entry in hosts.items() if isinstance(hosts, dict) else ():
        if isinstance(entry, dict) and "cpu" in entry:
            with suppress(ValidationError):
                found[quotable(name)] = Host.model_validate({"cpu": entry["cpu"]})
    return found


def fleet_keys(document: Document) -> dict[str, Any]:
    """Without the `x-` keys, which are a place for YAML anchors. Other files are refused."""
    data = document.data
    if not isinstance(data, dict):
        found = "is empty" if data is None else "is not a mapping"
        raise FleetError.at(document.file, 1, f"{found}; a fleet file starts with `version: 1`")
    if "spec" in data and "version" not in data:
        message = "is not a fleet file; `novapool import-mosk` converts an OpenStackDeployment"
        raise FleetError.at(document.file, 1, message)
    if "hosts" in data and data["hosts"] is None:
        # A file that was cut short must not read as "remove every host".
        message = "hosts: is empty; for no hosts, write `{}`"
        raise FleetError([Problem(document.locate(["hosts"]), message)])
    return {key: value for key, value in data.items() if not str(key).startswith("x-")}


def hosts_in(document: Document) -> Document:
    """The hosts alone: without the `x-` keys that hold anchors, or a `hosts:` line above them."""
    data = document.data
    if data is None:
        # A truncated file must not read as "remove every host".
        raise FleetError.at(document.file, None, "is empty; for no hosts, write `{}`")
    if not isinstance(data, dict):
        return document
    if is_kubernetes_object(data):
        message = "is a Kubernetes object, not a map of hosts; `novapool import-mosk` reads Nodes"
        raise FleetError.at(document.file, 1, message)
    # A host may be called x-01, so the prefix alone does not make a key a template.
    document = document.without({key for key in document.anchored if key.startswith("x-")})
    if list(document.data) == ["hosts"]:
        return hosts_in(Document(document.file, document.data["hosts"]))
    return document


def is_kubernetes_object(data: object) -> bool:
    return isinstance(data, dict) and isinstance(data.get("kind"), str)


def read_cpus(
    hosts: Mapping[str, Host],
    folder: Path,
    catalogues: Catalogues,
    locate: Locate,
    problems: list[Problem],
) -> dict[str, HostCpu]:
    """Reads each file once and identifies each distinct CPU once. Faults go to `problems`."""
    kinds = grouped(
        ((host.cpu, host.nfd, host.versions.libvirt), name)
        for name, host in hosts.items()
        if host.cpu or host.nfd
    )
    files: dict[str, Description | None] = {}
    identified: dict[tuple[tuple[Description, ...], str | None], HostCpu] = {}
    distinct: dict[HostCpu, HostCpu] = {}
    cpus: dict[str, HostCpu] = {}
    for (paths, nfd, libvirt), names in tracked(kinds.items(), "Reading CPU facts"):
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
            problems.append(Problem(locate(key), f"{'.'.join(key)}: {error}"))
    return cpus
