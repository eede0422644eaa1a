"""Works out which nova.conf files each host reads.

A file is for one host or one label if its path says so, and else for all hosts.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from novapool.base.data import grouped
from novapool.fleet.errors import FleetError
from novapool.fleet.hosts import Host
from novapool.fleet.raw_conf import spelt
from novapool.fleet.releases import Release
from novapool.importers.conversion import some
from novapool.importers.options.inputs import File, Inputs, Source
from novapool.readback.conf import Options, read_nova_conf
from novapool.readback.host import HOST, MY_IP, is_address, without_identity
from novapool.readback.notes import Note, difference, gap

_AROUND_NAME = re.compile(r"^(nova([-_]compute)?|ceph)(\.conf)?[-_.]|([-_.](nova|ceph))?\.conf$")
_HOW = "put it into a folder that is named after its host, or after a label as KEY=VALUE"


class Audience(NamedTuple):
    """The hosts that a file is for."""

    rank: int
    """A host's file beats a label's, and that beats one for all."""
    name: str = ""
    hosts: tuple[str, ...] = ()
    label: tuple[str, str] | None = None


_ALL = Audience(0)


class HostNames:
    """Finds hosts by the names that others know them by."""

    def __init__(self, hosts: Mapping[str, Host]) -> None:
        self._by_short = grouped(
            (alias.lower().partition(".")[0], (alias.lower(), name))
            for name, host in hosts.items()
            for alias in (name, host.node, host.service, host.labels.get("kubernetes.io/hostname"))
            if alias
        )

    def find(self, given: str) -> str | None:
        """Two full names in different domains are two machines."""
        given = given.lower()
        near = self._by_short.get(given.partition(".")[0], ())
        exact = {name for alias, name in near if alias == given}
        found = exact or {name for alias, name in near if "." not in alias or "." not in given}
        return found.pop() if len(found) == 1 else None


def conf_sources(
    inputs: Inputs, hosts: Mapping[str, Host], release: Release, notes: list[Note]
) -> list[Source]:
    """One for each set of files that some hosts read. Raises FleetError."""
    stated = {file: read_nova_conf([("", file.text)], release)[0] for file in inputs.nova}
    audiences = _audiences(inputs, stated, hosts)
    ordered = sorted(audiences, key=lambda file: audiences[file].rank)
    files_of = grouped((name, file) for file in ordered for name in audiences[file].hosts or hosts)
    sources = []
    by_files = grouped((tuple(files_of.get(name, ())), name) for name in hosts)
    for files, names in by_files.items() if hosts else [(tuple(ordered), [])]:
        if not (nova := [file for file in files if file in stated]):
            continue
        nova = _of_one_host(nova, stated)
        last = audiences[nova[-1]]
        options = read_nova_conf([("", file.text) for file in nova], release)[0]
        ceph = "\n".join(file.text for file in files if file not in stated)
        title, match = ", ".join(str(file.path) for file in nova), dict(filter(None, [last.label]))
        sources.append(Source(title, last.name, options, names, match, ceph))

    for file, audience in audiences.items():
        if audience.label:
            key, value = audience.label
            notes.append(difference(f"{file.path} is taken for the hosts with {key}={value}"))
    shared = [str(file.path) for file in inputs.nova if audiences[file] is _ALL]
    if shared and len(inputs.nova) > 1:
        order = ", each laid over those before it" if len(shared) > 1 else ""
        notes.append(difference(f"all hosts are taken to read {', '.join(shared)}{order}"))
    if unread := hosts.keys() - {name for source in sources for name in source.hosts}:
        notes.append(gap(f"no nova.conf is for {some(unread)}; they are in the pool `default`"))
    return sources


def _audiences(
    inputs: Inputs, stated: Mapping[File, Options], hosts: Mapping[str, Host]
) -> dict[File, Audience]:
    names = HostNames(hosts)
    labels = grouped((label, name) for name, host in hosts.items() for label in host.labels.items())
    # A label is named by its value, by KEY=VALUE, or by the same without the key's prefix.
    spellings = grouped(
        (word, (key, value))
        for key, value in labels
        for word in (value, f"{key.rpartition('/')[2]}={value}")
    )
    shapes = {re.sub(r"\d+", "0", name.lower().partition(".")[0]) for name in hosts}
    services = {file: own[HOST] for file, own in stated.items() if is_address(own.get(HOST))}

    def audience(file: File, words: Sequence[str]) -> Audience:
        by_option = [services[file]] if file in services and len({*services.values()}) > 1 else []
        for word in (*words, *by_option):
            if name := names.find(word):
                return Audience(2, name, (name,))
        for word in words:
            if len(found := spellings.get(word, [])) == 1:
                return Audience(1, found[0][1], tuple(labels[found[0]]), found[0])
        for word in words:
            if found := spellings.get(word, []):
                keys = " and ".join(sorted(key for key, _ in found))
                fault = f"{word} is a value of the labels {keys}; {_HOW}"
            elif "=" in word or re.sub(r"\d+", "0", word.lower().partition(".")[0]) in shapes:
                fault = f"seems to be for {word}, but no host has that name or label"
            else:
                continue
            raise FleetError.at(str(file.path), None, fault)
        return _ALL

    return {file: audience(file, words) for file, words in _words_in_paths(inputs)}


def _words_in_paths(inputs: Inputs) -> Iterator[tuple[File, list[str]]]:
    """The names in each path, innermost first. What all files of a kind share says nothing."""
    for files in filter(None, (inputs.nova, inputs.ceph)):
        paths = [Path(os.path.normpath(file.path.absolute())) for file in files]
        common = os.path.commonpath(paths)
        for file, path in zip(files, paths, strict=True):
            words = list(reversed(path.relative_to(common).parts))
            yield file, [_AROUND_NAME.sub("", name) for name in words[:1]] + words[1:]


def _of_one_host(files: list[File], stated: Mapping[File, Options]) -> list[File]:
    """Whole files of several hosts are not layers. If they are alike, one stands for them all."""
    for place in (MY_IP, HOST):
        own = grouped((stated[f][place], f) for f in files if is_address(stated[f].get(place)))
        if len(own) < 2:
            continue
        first, *others = (file for alike in own.values() for file in alike)
        for other in others:
            if without_identity(stated[other]) != without_identity(stated[first]):
                message = f"has another {spelt(place)} than {first.path}, so it is another host's"
                raise FleetError.at(str(other.path), None, f"{message}; for each of them, {_HOW}")
        files = [file for file in files if file not in others]
    return files
