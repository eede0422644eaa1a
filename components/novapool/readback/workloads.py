"""Finds nova-compute and libvirt among a stack's pods, whatever they are called."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from novapool.readback.mounts import File, Stores, mounted_files
from novapool.readback.resource import Resource, dig, holds_unknown, listed
from novapool.render import FLEET_LABEL

NOVA_COMPUTE = "nova-compute"
LIBVIRT = "libvirt"
LIBVIRT_FILES = ("libvirtd.conf", "virtproxyd.conf", "virtqemud.conf")

_TEMPLATE = ("spec", "template", "spec")
POD_PATHS = {
    **dict.fromkeys(("DaemonSet", "Deployment", "StatefulSet", "ReplicaSet", "Job"), _TEMPLATE),
    "CronJob": ("spec", "jobTemplate", *_TEMPLATE),
    "Pod": ("spec",),
}

# Programs that share the images or the configuration of the two, and are neither.
_OTHER = re.compile(
    r"exporter|ironic|sshd?\b|nova[-_](api|conductor|scheduler|manage|metadata|\w+proxy)"
)
_WORDS = {
    NOVA_COMPUTE: re.compile(r"nova[-_]compute|nova\.cmd\.compute"),
    LIBVIRT: re.compile(r"libvirt|virtqemud"),
}
_PROGRAMS = {
    NOVA_COMPUTE: re.compile(r"(nova[-_]compute|nova\.cmd\.compute)(\.sh)?"),
    LIBVIRT: re.compile(r"(libvirtd?|virtqemud)(\.sh)?"),
}
_COMPUTE_OPTIONS = re.compile(r"^(\[libvirt\]|compute_driver\s*=)", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Workload:
    resource: Resource
    stores: Stores

    @property
    def pod(self) -> Any:
        return self.resource.get(*POD_PATHS[self.resource.kind])

    @property
    def is_ours(self) -> bool:
        """Whether novapool rendered it."""
        return bool(self.resource.get("metadata", "labels", FLEET_LABEL))

    @property
    def containers(self) -> list[Any]:
        """Init containers too."""
        return [*listed(dig(self.pod, "initContainers")), *listed(dig(self.pod, "containers"))]

    @cached_property
    def files(self) -> list[File]:
        """Those of all containers, since one often prepares the configuration of another."""
        return list(dict.fromkeys(file for each in self.containers for file in self.files_of(each)))

    def files_of(self, container: Any) -> Iterator[File]:
        return mounted_files(self.resource, self.pod, container, self.stores)

    @cached_property
    def roles(self) -> dict[str, Any]:
        """The containers that run nova-compute and libvirt."""
        if self.resource.kind in ("Job", "CronJob"):
            return {}
        found: dict[str, Any] = {}
        containers = [
            each
            for each in listed(dig(self.pod, "containers"))
            if not _OTHER.search(str(dig(each, "name")))
        ]
        for clue in (_name, _command):
            for container in containers:
                words = [word.rpartition("/")[2] for word in clue(container).split()]
                for name, program in _PROGRAMS.items():
                    if any(map(program.fullmatch, words)):
                        found.setdefault(name, container)
            containers = [each for each in containers if each not in found.values()]
        if found:  # The others are sidecars, whatever they share with these.
            return found
        for clue in (_name, _command, _image, self._configuration):
            for container in list(containers):
                text = clue(container)
                role = next((role for role, words in _WORDS.items() if words.search(text)), None)
                if role and (clue in (_name, _command) or not _is_other(container)):
                    found.setdefault(role, container)
                    containers.remove(container)
        return found

    @property
    def has_unknown_parts(self) -> bool:
        """Whether a value that says what runs, or with which files, is unknown."""
        parts = [dig(self.pod, "volumes")]
        for field in ("initContainers", "containers"):
            containers = dig(self.pod, field)
            if not isinstance(containers, list):
                parts.append(containers)
            parts += (dig(each, "volumeMounts") for each in listed(containers))
        return holds_unknown(parts)

    def _configuration(self, container: Any) -> str:
        if self.resource.kind != "DaemonSet":
            return ""
        files = list(self.files_of(container))
        if any(file.name in LIBVIRT_FILES for file in files):
            return LIBVIRT
        texts = (file.text for file in files if isinstance(file.text, str))
        return NOVA_COMPUTE if any(map(_COMPUTE_OPTIONS.search, texts)) else ""


def command_line(container: Any) -> str:
    words = (*listed(dig(container, "command")), *listed(dig(container, "args")))
    return " ".join(word for word in words if isinstance(word, str))


def _name(container: Any) -> str:
    return str(dig(container, "name"))


def _command(container: Any) -> str:
    # Without options and their values: Nova's may name libvirt's socket, and the reverse.
    return re.sub(r"(?<!\S)--[\w-]+(=\S*| /\S*)?", "", command_line(container))


def _image(container: Any) -> str:
    return str(dig(container, "image")).rpartition("/")[2]


def _is_other(container: Any) -> bool:
    return bool(_OTHER.search(f"{_command(container)} {_image(container)}"))
