"""Reads the files that `import` is given, and sorts them by their kind."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from novapool.base.data import as_list
from novapool.fleet.document import Document, parse_documents, read_text
from novapool.fleet.errors import FleetError, Problem
from novapool.fleet.nova_options import fault_in, normal, registry
from novapool.fleet.raw_conf import spelt
from novapool.fleet.releases import Release
from novapool.importers.formats import (
    DEPLOYMENT,
    is_fragment,
    is_helm_values,
    is_ini,
    kind_of,
    objects_in,
)
from novapool.readback.carry import LIBVIRT_FILES
from novapool.readback.conf import Options, read_nova_conf
from novapool.readback.settings import MAPPED

_CEPH_SECTION = re.compile(r"^[ \t]*\[global\]", re.MULTILINE)
_JINJA = re.compile(r"^[ \t]*\{%|^[^#\n]*\{\{ .* \}\}", re.MULTILINE)
_ASSIGNMENT = re.compile(r"^[ \t]*\w+[ \t]*=", re.MULTILINE)
_FIRST_LINE = re.compile(r"^[ \t]*[^#;\s].*", re.MULTILINE)
_COMMENT = re.compile(r"[ \t][#;]")
_NEW_START = re.compile(r"\[\w+\]|(\w+)[ \t]*=.*")


class File(NamedTuple):
    path: Path
    text: str


@dataclass
class Inputs:
    nova: list[File] = field(default_factory=list)
    values: list[Document] = field(default_factory=list)
    ceph: list[File] = field(default_factory=list)
    libvirt: dict[str, str] = field(default_factory=dict)
    """The text of each of LIBVIRT_FILES, by its key."""


@dataclass
class Source:
    """What some hosts' nova-compute starts with."""

    title: str
    """Its files, or its place in the values, for messages."""
    name: str
    """What its pool is named after. Empty where it serves all hosts that have nothing else."""
    options: Options
    hosts: list[str]
    match: dict[str, str] = field(default_factory=dict)
    """The label by which it picks its hosts, if it does."""
    ceph_conf: str = ""
    variables: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """As `import_options` takes them."""
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Keys of its pool that no option stands for."""


def read_inputs(paths: Sequence[Path], release: Release) -> Inputs:
    inputs, problems = Inputs(), list[Problem]()
    for path in dict.fromkeys(paths):
        try:
            _add(inputs, File(path, textwrap.dedent(read_text(path))), release)
        except FleetError as error:
            problems += error.problems
    if problems:
        raise FleetError(problems)
    if inputs.nova and inputs.values:
        message = f"is a nova.conf, and {inputs.values[0].file} holds Helm values; give one kind"
        raise FleetError.at(str(inputs.nova[0].path), None, message)
    if not (inputs.nova or inputs.values):
        raise FleetError.at(str(paths[0]), None, "needs a nova.conf or Helm values beside it")
    return inputs


def _add(inputs: Inputs, file: File, release: Release) -> None:
    name, first = str(file.path), _FIRST_LINE.search(file.text)
    libvirt = [key for key, ending in LIBVIRT_FILES.items() if name.endswith(ending)]
    if template := _JINJA.search(file.text) if is_ini(file.text) else None:
        message = "is a Jinja template; give the file that was made from it, on the host"
        raise FleetError.at(name, _line_of(template), message)
    if libvirt:
        if libvirt[0] in inputs.libvirt:
            message = f"is a second {LIBVIRT_FILES[libvirt[0]]}, and a fleet has one libvirt"
            raise FleetError.at(name, None, message)
        inputs.libvirt[libvirt[0]] = file.text
    elif not first:
        raise FleetError.at(name, None, "is empty, or holds only comments")
    elif not is_ini(file.text):
        if _ASSIGNMENT.match(first[0]):
            message = "has options, but no line with their section, such as [DEFAULT]"
            raise FleetError.at(name, _line_of(first), message)
        inputs.values += _values_in(file)
    elif _CEPH_SECTION.search(file.text):
        inputs.ceph.append(file)
    else:
        _check_nova_conf(file, release)
        inputs.nova.append(file)


def _line_of(match: re.Match[str]) -> int:
    return match.string.count("\n", 0, match.start()) + 1


def _check_nova_conf(file: File, release: Release) -> None:
    """Refuses what Nova would refuse or misread."""
    name, known = str(file.path), registry(release.nova)
    options, faults = read_nova_conf([("this file", file.text)], release)
    for fault in faults:
        raise FleetError.at(name, None, f"{fault}: it is no [section], option or comment")
    if any(not section for section, _ in options):
        raise FleetError.at(name, None, "has options above its first [section]")
    if options and not any(known.find(normal(place)) for place in options):
        raise FleetError.at(name, None, f"holds no option of Nova {release.name}")
    for (section, option), value in options.items():
        if isinstance(value, str) and _COMMENT.search(value):
            found = known.find((section, option))
            if (section, option) in MAPPED or (found and fault_in(found[0], value)):
                message = "has a comment after its value, which Nova takes for a part of it"
                raise FleetError.at(name, None, f"{spelt((section, option))} {message}")
        for line in (line for text in as_list(value) for line in text.split("\n")[1:]):
            start = _NEW_START.fullmatch(line)
            if start and (not start[1] or known.find((section, start[1]))):
                indented = re.search(rf"^[ \t].*{re.escape(line)}", file.text, re.MULTILINE)
                message = "is indented, so Nova takes it for a part of the value above it"
                raise FleetError.at(name, indented and _line_of(indented), message)


def _values_in(file: File) -> Iterator[Document]:
    name = str(file.path)
    documents = objects_in(parse_documents(file.text, name))
    if any(kind_of(document) == DEPLOYMENT or is_fragment(document) for document in documents):
        raise FleetError.at(
            name, None, f"holds an {DEPLOYMENT}, which `novapool import-mosk` converts"
        )
    if not any(map(is_helm_values, documents)):
        message = "is neither a nova.conf nor the values of OpenStack-Helm's nova chart"
        raise FleetError.at(name, None, f"{message}; a list of hosts goes after --hosts")
    return filter(is_helm_values, documents)
