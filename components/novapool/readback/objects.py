"""Anybody's resources as plain data: their pods, what those run, and the files that they mount.

Any value may be unknown, as in a Pulumi preview.
"""

import base64
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple

from novapool.fleet import Location
from novapool.render.labels import FLEET_LABEL

AGGREGATE = "openstack:compute/aggregateV2:AggregateV2"
ALL_KEYS = "*"
"""The key under which `files` holds data whose keys are not known either."""

# Kubernetes puts it in every namespace.
_CLUSTER_CA = "kube-root-ca.crt"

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


class Unknown(Enum):
    VALUE = "unknown"


UNKNOWN = Unknown.VALUE
"""Stands for a value that Pulumi learns only during `up`."""


@dataclass(frozen=True, eq=False)
class Resource:
    type: str
    urn: str
    props: Mapping[str, Any]

    @property
    def kind(self) -> str:
        """The Kubernetes kind, also of a patch; empty for another provider's resource."""
        if not self.type.startswith("kubernetes:"):
            return ""
        return self.type.rpartition(":")[2].removesuffix("Patch")

    @property
    def is_patch(self) -> bool:
        return self.type.endswith("Patch")

    @property
    def name(self) -> str:
        """The object's own name where it is known, else Pulumi's."""
        own = self.get("metadata", "name") if self.kind else self.get("name")
        return own if isinstance(own, str) else self.urn.rpartition("::")[2]

    @property
    def location(self) -> Location:
        return Location(self.urn)

    def __str__(self) -> str:
        return f"{self.kind or 'aggregate'} {self.name}"

    def get(self, *path: str) -> Any:
        return dig(self.props, *path)

    @cached_property
    def files(self) -> Mapping[str, str | Unknown]:
        """The contents of a ConfigMap or Secret, decoded."""
        fields = ("data", "stringData") if self.kind == "Secret" else ("binaryData", "data")
        found: dict[str, str | Unknown] = {}
        for field, encoded in zip(fields, (True, False), strict=True):
            if (values := self.get(field)) is UNKNOWN:
                found[ALL_KEYS] = UNKNOWN
            for key, value in mapping(values).items():
                if not isinstance(value, str):
                    found[key] = UNKNOWN
                else:
                    found[key] = _decoded(value) if encoded else value
        return found


def dig(value: Any, *path: str) -> Any:
    """The value at a path: None if it is absent, UNKNOWN if any step is."""
    for key in path:
        if value is UNKNOWN:
            break
        value = value.get(key) if isinstance(value, dict) else None
    return value


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def holds_unknown(value: Any) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    return any(map(holds_unknown, value)) if isinstance(value, list) else value is UNKNOWN


def _decoded(text: str) -> str | Unknown:
    try:
        return base64.b64decode(text).decode(errors="replace")
    except ValueError:
        return UNKNOWN


Stores = Mapping[tuple[str, str], Sequence[Resource]]
"""ConfigMaps and Secrets by kind and name."""


class MountedFile(NamedTuple):
    path: str
    """Where the container sees it. A name of `*` stands for files whose names are unknown."""
    text: str | Unknown
    kind: str
    source: Resource | None
    """None if the stack does not hold the ConfigMap or Secret."""

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


def stores_in(volume: Any) -> Iterator[tuple[str, Any, Any]]:
    """The kind, name and `items` of each ConfigMap and Secret in a volume."""
    for source in (volume, *listed(dig(volume, "projected", "sources"))):
        if config_map := dig(source, "configMap"):
            yield "ConfigMap", dig(config_map, "name"), dig(config_map, "items")
        if secret := dig(source, "secret"):
            yield "Secret", dig(secret, "secretName") or dig(secret, "name"), dig(secret, "items")


@dataclass(frozen=True, eq=False)
class FoundWorkload:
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
    def files(self) -> list[MountedFile]:
        """Those of all containers, since one often prepares the configuration of another."""
        files = (file for container in self.containers for file in self.files_of(container))
        return list(dict.fromkeys(files))

    def files_of(self, container: Any) -> Iterator[MountedFile]:
        volumes = {dig(volume, "name"): volume for volume in listed(dig(self.pod, "volumes"))}
        for mount in listed(dig(container, "volumeMounts")):
            folder, part = dig(mount, "mountPath"), dig(mount, "subPath")
            if not isinstance(folder, str):
                continue
            for store in stores_in(volumes.get(dig(mount, "name"))):
                for file in self.stored_files(*store):
                    if part and file.path in (part, ALL_KEYS):
                        yield file._replace(path=folder)
                    elif not part or file.path.startswith(f"{part}/"):
                        inner = file.path.removeprefix(f"{part}/") if part else file.path
                        yield file._replace(path=posixpath.join(folder, inner))

    def stored_files(self, kind: str, name: Any, items: Any = None) -> list[MountedFile]:
        """What one ConfigMap or Secret gives to the pod, by the paths within its volume."""
        if name == _CLUSTER_CA:
            return []
        namespace = self.resource.get("metadata", "namespace")
        files = {
            key: MountedFile(key, text, kind, store)
            for store in sorted(self.stores.get((kind, name), ()), key=lambda store: store.is_patch)
            if not namespace or store.get("metadata", "namespace") in (namespace, None)
            for key, text in store.files.items()
        }
        rest = files.get(ALL_KEYS, MountedFile(ALL_KEYS, UNKNOWN, kind, None))
        if items is UNKNOWN:
            return [rest]
        if not items:
            return list(files.values()) if files or (kind, name) in self.stores else [rest]
        chosen = ((dig(item, "path"), files.get(dig(item, "key"), rest)) for item in listed(items))
        return [file._replace(path=at if isinstance(at, str) else ALL_KEYS) for at, file in chosen]

    def text_of(self, path: str) -> str:
        """Of the file at this path, or else of one with its name, which a script may put there."""
        found = [file for file in self.files if file.path == path]
        found = found or [file for file in self.files if file.name == posixpath.basename(path)]
        return next((file.text for file in found if isinstance(file.text, str)), "")

    @cached_property
    def roles(self) -> dict[str, Any]:
        """The containers that run nova-compute and libvirt."""
        if self.resource.kind in ("Job", "CronJob"):
            return {}
        found: dict[str, Any] = {}
        containers = [c for c in listed(dig(self.pod, "containers")) if not _OTHER.search(_name(c))]
        for clue in (_name, _command):
            for container in containers:
                words = [word.rpartition("/")[2] for word in clue(container).split()]
                for name, program in _PROGRAMS.items():
                    if any(map(program.fullmatch, words)):
                        found.setdefault(name, container)
            containers = [container for container in containers if container not in found.values()]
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
            parts += (dig(container, "volumeMounts") for container in listed(containers))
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
