"""Looks after the objects that Pulumi applies, where its own order of work is not enough."""

import json
from collections.abc import Collection, Iterable
from functools import cached_property

from novapool.cloud.cluster import Cluster, path_of
from novapool.cloud.record import RECORD_MANAGER
from novapool.fleet import Fleet
from novapool.render import labels
from novapool.render.objects import Manifest, is_paced, manifest
from novapool.render.workload import mounted_secret

FIELD_MANAGER = "novapool"
_FALLBACK = ".fallback"
_CONFIG_MAP = {"apiVersion": "v1", "kind": "ConfigMap"}


def _stamp(item: Manifest) -> object:
    """What tells one version of a DaemonSet, its ConfigMap or a list of hosts from another."""
    applied = item["metadata"].get("annotations", {}).get(labels.APPLIED_ANNOTATION)
    data = item.get("data") or {}
    return applied or data.get("digest", data)


def unapplied(cluster: Cluster, fleet: Fleet, wanted: Iterable[Manifest]) -> list[str]:
    selector = f"{labels.FLEET_LABEL}={fleet.name},{labels.COMPONENT_LABEL}"
    held = {
        (kind, item["metadata"]["name"]): _stamp(item | {"kind": kind})
        for kind, items in (
            ("DaemonSet", cluster.daemon_sets(fleet.name, fleet.namespace)),
            ("ConfigMap", cluster.config_maps(fleet.namespace, selector)),
        )
        for item in items
    }
    named = (((item["kind"], item["metadata"]["name"]), item) for item in wanted)
    return [f"the {' '.join(key)}" for key, item in named if held.get(key) != _stamp(item)]


class Fallbacks:
    """Each changing pool's last ConfigMap and DaemonSet, kept until a canary has passed the new.

    They are kept in the cluster, so that they outlast an `up` that is killed.
    """

    def __init__(self, cluster: Cluster, fleet: Fleet) -> None:
        self._cluster, self._fleet = cluster, fleet
        self._labels = {labels.FLEET_LABEL: fleet.name, labels.COMPONENT_LABEL: "fallback"}

    @cached_property
    def _held(self) -> dict[str, Manifest]:
        """By DaemonSet."""
        selector = ",".join(map("=".join, self._labels.items()))
        listed = self._cluster.config_maps(self._fleet.namespace, selector)
        return {item["metadata"]["name"].removesuffix(_FALLBACK): item for item in listed}

    def keep(self, live: Iterable[Manifest], wanted: Manifest) -> None:
        """Call this before the wanted DaemonSet and its ConfigMap are applied."""
        place = {key: wanted["metadata"][key] for key in ("name", "namespace")}
        found = next((item for item in live if place.items() <= item["metadata"].items()), None)
        if not (found and is_paced(wanted)):
            return
        daemon_set = found | {"apiVersion": "apps/v1", "kind": "DaemonSet"}
        if _stamp(daemon_set) == _stamp(wanted) or place["name"] in self._held:
            return
        if files := self._cluster.get(path_of({**_CONFIG_MAP, "metadata": place})):
            text = json.dumps([_as_applied(files), _as_applied(daemon_set)])
            about = place["name"] + _FALLBACK, place["namespace"], self._labels
            kept = manifest("v1", "ConfigMap", *about, data={"objects.json": text})
            self._held[place["name"]] = self._cluster.apply(kept, RECORD_MANAGER)

    def restore(self, names: Collection[str]) -> list[str]:
        """Returns those that had a fallback. Pulumi's next apply replaces every field again."""
        restored = sorted(self._held.keys() & set(names))
        for name in restored:
            for item in json.loads(self._held[name]["data"]["objects.json"]):
                self._cluster.apply(item, FIELD_MANAGER)
        return restored

    def drop(self, spared: Collection[str] = ()) -> None:
        for name in self._held.keys() - set(spared):
            self._cluster.send("DELETE", path_of(self._held.pop(name) | _CONFIG_MAP), {})


def _as_applied(item: Manifest) -> Manifest:
    kept = ("name", "namespace", "labels", "annotations")
    metadata = {key: value for key, value in item["metadata"].items() if key in kept}
    applied = {key: value for key, value in item.items() if key != "status"}
    if item["kind"] == "DaemonSet":
        # The controller counts the templates itself.
        notes = metadata.get("annotations", {})
        metadata["annotations"] = {k: v for k, v in notes.items() if "daemonset" not in k}
        applied["spec"] = item["spec"] | {"updateStrategy": {"type": "OnDelete"}}
    return applied | {"metadata": metadata}


def sweep_secrets(cluster: Cluster, fleet: Fleet, daemon_sets: Collection[str]) -> None:
    """Deletes a pool's earlier Secrets once no pod mounts them. The rest go with its DaemonSet."""
    path = f"/api/v1/namespaces/{fleet.namespace}/secrets"
    selector = f"{labels.FLEET_LABEL}={fleet.name},{labels.POOL_OBJECT_LABEL}"
    secrets = [secret["metadata"] for secret in cluster.items(path, labelSelector=selector)]
    for daemon_set in cluster.daemon_sets(fleet.name, fleet.namespace) if secrets else ():
        about, spec = daemon_set["metadata"], daemon_set["spec"]
        selected = spec["selector"]["matchLabels"]
        own = [secret for secret in secrets if selected.items() <= secret["labels"].items()]
        used = {mounted_secret(spec["template"])}
        if about["name"] in daemon_sets and any(secret["name"] not in used for secret in own):
            used.update(map(mounted_secret, cluster.pods(fleet.namespace, selected)))
        owner = {"apiVersion": "apps/v1", "kind": "DaemonSet"}
        owner |= {key: about[key] for key in ("name", "uid")}
        for secret in own:
            if about["name"] in daemon_sets and secret["name"] not in used:
                cluster.send("DELETE", f"{path}/{secret['name']}", {})
            elif secret.get("ownerReferences") != [owner]:
                patch = {"metadata": {"ownerReferences": [owner]}}
                cluster.send("PATCH", f"{path}/{secret['name']}", patch)
