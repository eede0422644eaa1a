"""What a pod runs, whether it is the newest, and why it is not ready."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from novapool.base.data import grouped
from novapool.base.words import comment_text
from novapool.fleet.images import Reference
from novapool.render.labels import QEMU_CERTIFICATE_ANNOTATION
from novapool.render.objects import is_paced

Json = dict[str, Any]


# containerd gives an image from an archive a repository of this name, which no registry has.
_IMPORTED = re.compile(r"(^|/)import-\d{4}-\d\d-\d\d$")


@dataclass(frozen=True)
class PodImage:
    name: str
    """As the pod's spec has it."""
    digest: str | None = None
    """Its repository's, where the kubelet reports one."""

    @property
    def pinned(self) -> str:
        return f"{Reference.of(self.name).name}@{self.digest}" if self.digest else self.name

    def is_build(self, name: str) -> bool:
        """Whether a pod that names this image would, for all that is known, run the same."""
        digests = {self.digest, Reference.of(self.name).digest} - {None, ""}
        return name == self.name or Reference.of(name).digest in digests


def image_of(pod: Json) -> PodImage:
    """The main container's."""
    main = pod["spec"]["containers"][0]
    for status in pod.get("status", {}).get("containerStatuses", ()):
        repository, _, digest = status.get("imageID", "").partition("@")
        pulled = digest.startswith("sha256:") and not _IMPORTED.search(repository)
        if status["name"] == main["name"] and pulled:
            return PodImage(main["image"], digest)
    return PodImage(main["image"])


_REVISION = "controller-revision-hash"


@dataclass(frozen=True)
class DaemonPod:
    """The pod that a Node has, or should have."""

    daemon_set: str
    on_delete: bool
    newest: str | None
    """The DaemonSet's newest revision."""
    name: str | None = None
    uid: str | None = None
    outdated: bool = False
    """False for a pod that is terminating: its successor will be new."""
    problem: str | None = None
    """Why it is not ready."""
    failing: bool = False
    """The problem is a container's failure, and not just a start that takes its time."""
    image: PodImage | None = None
    own_certificate: bool = False
    """In a libvirt pod: QEMU has a certificate of the fleet's CA for guests, and not the node's."""
    next_image: str | None = None
    next_own_certificate: bool = False
    """These two are what the newest revision has."""
    paced: bool = False
    """`up` replaces it when it is outdated."""
    container: str = ""
    """The id of its main container, which changes at each start."""


def is_observed(daemon_set: Json) -> bool:
    """Until the controller has seen the last change, old pods pass for new ones."""
    seen = daemon_set["status"].get("observedGeneration", 0)
    return bool(seen >= daemon_set["metadata"]["generation"])


def _state(wanted: DaemonPod, pod: Json | None) -> DaemonPod:
    if pod is None:
        absent = "has no pod; the Node may have a taint that it does not tolerate"
        return replace(wanted, problem=absent)
    metadata, ready = pod["metadata"], is_ready(pod)
    found = replace(
        wanted,
        name=metadata["name"],
        uid=metadata["uid"],
        image=image_of(pod),
        own_certificate=_has_own_certificate(pod),
        container=_container_id(pod) or metadata["uid"],
    )
    if "deletionTimestamp" in metadata:
        return replace(found, problem="the old pod is terminating")
    return replace(
        found,
        outdated=metadata["labels"][_REVISION] != wanted.newest,
        problem=None if ready else why_not_ready(pod),
        failing=not ready and failure_of(pod) is not None,
    )


def _container_id(pod: Json) -> str | None:
    main, statuses = (
        pod["spec"]["containers"][0],
        pod.get("status", {}).get("containerStatuses", ()),
    )
    return next((s.get("containerID") for s in statuses if s["name"] == main["name"]), None)


def _has_own_certificate(pod: Json) -> bool:
    return bool(pod["metadata"].get("annotations", {}).get(QEMU_CERTIFICATE_ANNOTATION) == "own")


def _node_of(pod: Json) -> str:
    """A DaemonSet's pod names its Node in its affinity until the scheduler has bound it."""
    spec = pod["spec"]
    if "nodeName" in spec:
        return str(spec["nodeName"])
    required = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    return str(required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0])


def is_ready(item: Json) -> bool:
    """Whether a Node or a Pod has the condition Ready."""
    conditions = item.get("status", {}).get("conditions") or ()
    return any(c["type"] == "Ready" and c["status"] == "True" for c in conditions)


NOT_READY = "the pod is not ready"
_ON_ITS_WAY = ("PodInitializing", "ContainerCreating")
_URL_PASSWORD = re.compile(r"(?<=[/,])([^\s/:@,]*):[^\s@/]+@(?!sha256:)")
_VARYING = re.compile(r"\b[0-9a-f.:-]*[0-9][0-9a-f.:-]*\b")

_MOST_LINES, _LOG_LINES, _MOST_CHARACTERS = 8, 3, 1500


def failure_of(pod: Json) -> str | None:
    """What has gone wrong in a pod that is not ready. None while it merely starts."""
    status = pod.get("status", {})
    containers = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    return "; ".join(filter(None, map(_failure, containers))) or None


def why_not_ready(pod: Json) -> str:
    if "nodeName" not in pod["spec"]:
        return "the pod cannot be scheduled"
    return failure_of(pod) or NOT_READY


def last_warning(events: Iterable[Json]) -> str | None:
    """For a pod whose containers name no cause."""
    last = max(events, key=lambda event: event.get("lastTimestamp") or "", default=None)
    return f"{NOT_READY}{_quoted(last)}" if last else None


def cause_of(node: str, problem: str) -> str:
    """A key that leaves out what differs between hosts: their names, addresses and times."""
    return _VARYING.sub("", re.sub(rf"(?<![\w-]){re.escape(node)}(?![\w-])", "", problem))


def by_cause(problems: Mapping[str, str]) -> Iterator[tuple[str, list[str]]]:
    """Each cause among the problems of these Nodes, with its Nodes."""
    for nodes in grouped((cause_of(node, why), node) for node, why in problems.items()).values():
        first = problems[nodes[0]]
        same = all(problems[node] == first for node in nodes)
        yield first if same else f"{first} (as on {nodes[0]})", nodes


def _failure(container: Json) -> str | None:
    name, state = container["name"], container.get("state", {})
    if container.get("ready") or state.get("terminated", {}).get("exitCode") == 0:
        return None
    waiting = state.get("waiting", {})
    if (reason := waiting.get("reason")) not in (None, "CrashLoopBackOff", *_ON_ITS_WAY):
        return f"container {name} is in {reason}{_quoted(waiting)}"
    # A container that keeps failing is in turn ended, held back and running, for one cause.
    ended = state.get("terminated") or container.get("lastState", {}).get("terminated", {})
    if ended.get("reason") == "OOMKilled":
        return f"container {name} ran out of memory"
    # `Unknown` is how a container ends when its node reboots.
    if ended.get("exitCode") and ended.get("reason") != "Unknown":
        return f"container {name} failed" + (_quoted(ended) or f" with status {ended['exitCode']}")
    return f"container {name} is in {reason}" if reason == "CrashLoopBackOff" else None


def _quoted(state: Json) -> str:
    """Of a container that left no message the kubelet gives the log, whose end has the cause."""
    lines = [line for line in state.get("message", "").splitlines() if line.strip()]
    text = " ".join(" ".join(lines if len(lines) <= _MOST_LINES else lines[-_LOG_LINES:]).split())
    text = comment_text(_URL_PASSWORD.sub(r"\1:***@", text))
    if len(text) > _MOST_CHARACTERS:
        text = f"{text[: _MOST_CHARACTERS // 2]} ... {text[-_MOST_CHARACTERS // 2 :]}"
    return f": {text}" if text else ""


def daemon_pods(
    daemon_set: Json, revisions: Iterable[Json], pods: Iterable[Json], nodes: Collection[str]
) -> dict[str, DaemonPod]:
    """By Node. The revisions and pods of other DaemonSets are passed over."""
    spec, metadata = daemon_set["spec"], daemon_set["metadata"]

    def owned(item: Json) -> bool:
        owners = item["metadata"].get("ownerReferences", ())
        return any(owner["uid"] == metadata["uid"] for owner in owners)

    last = max(filter(owned, revisions), key=lambda revision: revision["revision"], default=None)
    by_node = {_node_of(pod): pod for pod in filter(owned, pods)}
    wanted = DaemonPod(
        metadata["name"],
        spec["updateStrategy"]["type"] == "OnDelete",
        last["metadata"]["labels"][_REVISION] if last else None,
        next_image=image_of(spec["template"]).name,
        next_own_certificate=_has_own_certificate(spec["template"]),
        paced=is_paced(daemon_set),
    )
    return {node: _state(wanted, by_node.get(node)) for node in nodes}
