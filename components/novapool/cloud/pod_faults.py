"""Why a pod is not ready, in its containers' own words."""

import re
from collections.abc import Iterator, Mapping

from novapool.base.words import comment_text
from novapool.cloud.cluster import Json

_NOT_READY = "the pod is not ready"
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
    return failure_of(pod) or _NOT_READY


def cause_of(node: str, problem: str) -> str:
    """A key that leaves out what differs between hosts: their names, addresses and times."""
    return _VARYING.sub("", re.sub(rf"(?<![\w-]){re.escape(node)}(?![\w-])", "", problem))


def by_cause(problems: Mapping[str, str]) -> Iterator[tuple[str, list[str]]]:
    """Each cause among the problems of these Nodes, with its Nodes."""
    causes: dict[str, list[str]] = {}
    for node, problem in problems.items():
        causes.setdefault(cause_of(node, problem), []).append(node)
    for nodes in causes.values():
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
        return (
            f"container {name} failed{_quoted(ended) or ' with status ' + str(ended['exitCode'])}"
        )
    return f"container {name} is in {reason}" if reason == "CrashLoopBackOff" else None


def _quoted(state: Json) -> str:
    """Of a container that left no message the kubelet gives the log, whose end has the cause."""
    lines = [line for line in state.get("message", "").splitlines() if line.strip()]
    text = " ".join(" ".join(lines if len(lines) <= _MOST_LINES else lines[-_LOG_LINES:]).split())
    text = comment_text(_URL_PASSWORD.sub(r"\1:***@", text))
    if len(text) > _MOST_CHARACTERS:
        text = f"{text[: _MOST_CHARACTERS // 2]} ... {text[-_MOST_CHARACTERS // 2 :]}"
    return f": {text}" if text else ""
