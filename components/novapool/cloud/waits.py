"""Waits for the DaemonSets' pods, and for hosts to register with Nova.

The provider's own wait needs every pod, so one dead node fails it, and it takes no pods at all
for success.
"""

import math
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass

from novapool.cloud.cluster import Cluster
from novapool.cloud.connections import CloudError
from novapool.cloud.nova import Nova
from novapool.fleet import Fleet
from novapool.rules import outcomes, status, update
from novapool.rules.model import Finding
from novapool.snapshot.pods import NOT_READY, DaemonPod, Json, by_cause, cause_of, last_warning

# How long the counts may stand still before the pods are asked why, and between later looks.
_FIRST_LOOK, _LATER_LOOKS = 10, 30

_Pods = Mapping[str, Mapping[str, DaemonPod]]
"""By DaemonSet and Node."""


@dataclass(frozen=True)
class PodWait:
    cluster: Cluster
    fleet: Fleet
    hosts: Mapping[str, Mapping[str, str]]
    """For each DaemonSet, the hosts that must get a ready pod, by their Nodes' names."""

    def finish(
        self, patience: float, report: Callable[[str], None], warn: Callable[[Finding], None]
    ) -> list[Finding]:
        """Wait until all are ready, or until none has become so for `patience` seconds.

        A pod that fails may yet start, once what it needs is there. So its cause goes to `warn`
        as soon as it is known, and the wait goes on.
        """
        total = sum(map(len, self.hosts.values()))
        fewest, since, pause = total + 1, time.monotonic(), pauses(0.2, 10)
        began, first, next_look, told = since, 0, -math.inf, set[str]()
        while True:
            asked = time.monotonic()
            late = asked >= since + patience
            look = late or asked >= max(since + _FIRST_LOOK, next_look)
            left, pods = self._progress(by_node=look)
            # The API server gets a rest after each read, and a look at the pods is the dearest.
            rest = 4 * (time.monotonic() - asked)
            next_look = time.monotonic() + max(_LATER_LOOKS, rest) if look else next_look
            rest = min(rest, _LATER_LOOKS)
            for finding in () if late else self._news(pods, told, patience):
                warn(finding)
            if 0 < left < fewest:
                first = first or left
                fewest, since, pause = left, time.monotonic(), pauses(0.2, 10)
                to_go = time_left((since - began) * left / (first - left)) if left < first else ""
                report(f"{total - left} of {total} pods are ready{to_go}")
            elif late or not left:
                return [f for name in pods for f in self._findings(name, pods[name], patience)]
            time.sleep(max(0, min(max(next(pause), rest), since + patience - time.monotonic())))

    def _progress(self, by_node: bool) -> tuple[int, _Pods]:
        """How many are not ready. It lists pods only where the DaemonSet's counts do not tell,
        since for such a list the API server reads all pods of the namespace."""
        left, pods = 0, {}
        for daemon_set in self.cluster.observed_daemon_sets(self.fleet.name, self.fleet.namespace):
            name = daemon_set["metadata"]["name"]
            if not (nodes := self.hosts.get(name)):
                continue
            unready = _unready(daemon_set, len(nodes))
            if unready is not None and not (unready and by_node):
                left += unready
            else:
                pods[name] = self.cluster.daemon_pods(daemon_set, nodes)
                left += sum(bool(pod.problem) for pod in pods[name].values())
        return left, pods

    def _news(self, pods: _Pods, told: set[str], patience: float) -> Iterator[Finding]:
        """One finding for each cause that `told` lacks, which gains it."""
        remedy = f"Kubernetes tries again, and `up` fails after {patience:g} s without progress."
        for name, listed in pods.items():
            failing = {node: pod.problem or "" for node, pod in listed.items() if pod.failing}
            new = {n: why for n, why in failing.items() if name + cause_of(n, why) not in told}
            told.update(name + cause_of(node, why) for node, why in new.items())
            for cause, nodes in by_cause(new):
                hosts = (self.hosts[name][node] for node in nodes)
                yield outcomes.POD_FAILING(f"{name}: {cause}", *hosts, remedy=remedy)

    def _findings(
        self, name: str, pods: Mapping[str, DaemonPod], patience: float
    ) -> Iterator[Finding]:
        hosts, died, stalled = self.hosts[name], [], {}
        for node, pod in pods.items():
            if pod.problem and (live := self.cluster.node(node)) and live.ready:
                stalled[node] = explained(self.cluster, self.fleet.namespace, pod)
            elif pod.problem:
                died.append(hosts[node])
        if died:
            message = f"{name}: Nodes became NotReady while their pods started"
            yield update.node_not_ready.rule(message, *died)
        for cause, nodes in by_cause(stalled):
            yield stall(self.fleet.namespace, name, patience, cause, *map(hosts.__getitem__, nodes))
        if outdated := [hosts[node] for node, pod in pods.items() if pod.outdated]:
            yield status.pods_outdated.rule(
                f"these hosts still run an old pod of {name}", *outdated
            )


def _unready(daemon_set: Json, awaited: int) -> int | None:
    """None if it has other pods than the awaited ones, or outdated ones that must be named."""
    counts = ("desiredNumberScheduled", "updatedNumberScheduled", "numberReady")
    desired, updated, ready = (daemon_set["status"].get(key, 0) for key in counts)
    if desired < awaited:  # The controller is still at work on the Nodes' new labels.
        return int(awaited - ready)
    if desired > awaited or daemon_set["status"].get("numberMisscheduled") or updated < ready:
        return None
    return int(desired - ready)


def stall(namespace: str, daemon_set: str, seconds: float, cause: str, *hosts: str) -> Finding:
    remedy = f"See `kubectl -n {namespace} describe pod`. {outcomes.ROLLOUT.remedy}"
    message = f"{daemon_set} made no progress for {seconds:g} s: {cause}"
    return outcomes.ROLLOUT(message, *hosts, remedy=remedy)


def explained(cluster: Cluster, namespace: str, pod: DaemonPod) -> str:
    """A volume that cannot be mounted, or a probe that fails, shows only in a pod's events."""
    if not (pod.name and pod.problem == NOT_READY):
        return pod.problem or ""
    fields = f"involvedObject.name={pod.name},type=Warning"
    try:
        events = cluster.items(f"/api/v1/namespaces/{namespace}/events", fieldSelector=fields)
        return last_warning(events) or NOT_READY
    except CloudError:  # An account that may not list events still learns which hosts stalled.
        return NOT_READY


def time_left(seconds: float) -> str:
    if seconds < 90:
        return f"; about {max(1, round(seconds))} s left"
    return f"; about {round(seconds / 60)} min left"


def await_registration(
    nova: Nova, pending: Collection[str], expected: Collection[str], seconds: float
) -> set[str]:
    """Those of `pending` that have registered, once all of `expected` have or time is up."""
    deadline, pause = time.monotonic() + seconds, pauses(0.5, 10)
    while True:
        found = nova.registered(pending) if pending else set()
        left = deadline - time.monotonic()
        if found.issuperset(expected) or left <= 0:
            return found
        time.sleep(min(next(pause), left))


def pauses(seconds: float, longest: float) -> Iterator[float]:
    """The growing pauses between the looks at something that takes its time."""
    while True:
        yield seconds
        seconds = min(seconds * 1.5, longest)
