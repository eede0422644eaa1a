"""The files that a pod gets from the stack's ConfigMaps and Secrets."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from novapool.readback.resource import ALL_KEYS, UNKNOWN, Resource, Unknown, dig, listed

Stores = Mapping[tuple[str, str], Sequence[Resource]]
"""ConfigMaps and Secrets by kind and name."""

# Kubernetes puts it in every namespace.
_CLUSTER_CA = "kube-root-ca.crt"


@dataclass(frozen=True)
class File:
    path: str
    """Where the container sees it. A name of `*` stands for files whose names are unknown."""
    text: str | Unknown
    kind: str
    source: Resource | None
    """None if the stack does not hold the ConfigMap or Secret."""

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


def mounted_files(owner: Resource, pod: Any, container: Any, stores: Stores) -> Iterator[File]:
    volumes = {dig(each, "name"): each for each in listed(dig(pod, "volumes"))}
    for mount in listed(dig(container, "volumeMounts")):
        folder, part = dig(mount, "mountPath"), dig(mount, "subPath")
        if not isinstance(folder, str):
            continue
        for kind, name, items in _sources(volumes.get(dig(mount, "name"))):
            for file in stored_files(owner, kind, name, items, stores):
                if not part:
                    path = posixpath.join(folder, file.path)
                elif file.path in (part, ALL_KEYS):
                    path = folder
                elif file.path.startswith(f"{part}/"):
                    path = posixpath.join(folder, file.path.removeprefix(f"{part}/"))
                else:
                    continue
                yield File(path, file.text, kind, file.source)


def stored_files(owner: Resource, kind: str, name: Any, items: Any, stores: Stores) -> list[File]:
    """What one ConfigMap or Secret gives to `owner`, by the paths within its volume."""
    if name == _CLUSTER_CA:
        return []
    namespace = owner.get("metadata", "namespace")
    files = {
        key: File(key, text, kind, store)
        for store in sorted(stores.get((kind, name), ()), key=lambda each: each.is_patch)
        if not namespace or store.get("metadata", "namespace") in (namespace, None)
        for key, text in store.files.items()
    }
    rest = files.get(ALL_KEYS, File(ALL_KEYS, UNKNOWN, kind, None))
    if items is UNKNOWN:
        return [rest]
    if not items:
        return list(files.values()) if files or (kind, name) in stores else [rest]
    chosen = ((dig(item, "path"), files.get(dig(item, "key"), rest)) for item in listed(items))
    return [
        File(path if isinstance(path, str) else ALL_KEYS, file.text, kind, file.source)
        for path, file in chosen
    ]


def _sources(volume: Any) -> Iterator[tuple[str, Any, Any]]:
    for source in (volume, *listed(dig(volume, "projected", "sources"))):
        if config_map := dig(source, "configMap"):
            yield "ConfigMap", dig(config_map, "name"), dig(config_map, "items")
        if secret := dig(source, "secret"):
            yield "Secret", dig(secret, "secretName") or dig(secret, "name"), dig(secret, "items")
