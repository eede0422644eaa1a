"""Waits for a DaemonSet's pods, host by host, and for hosts to register with Nova.

The provider's own wait needs every pod, so one dead node fails it, and it takes no pods at all
for success.
"""

import asyncio
import math
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field

from novapool.cloud.cluster import Cluster
from novapool.cloud.connections import CloudError
from novapool.cloud.nova import Nova
from novapool.rules import outcomes, status, update
from novapool.rules.model import Finding
from novapool.snapshot.pods import NOT_READY, by_cause, cause_of, is_observed, last_warning

_AWAITS_TURN = "still runs the old pod"

# How long the counts may stand still before the pods are asked why, and between later looks.
_FIRST_LOOK, _LATER_LOOKS = 10, 30


@dataclass(frozen=True)
class RolloutProgress:
    pending: Mapping[str, str]
    """What each Node that is not done is waiting for."""
    outdated: tuple[str, ...] = ()
    """Nodes whose pod is ready but old, and stays so because the DaemonSet is `OnDelete`."""
    unnamed: int = 0
    """How many are not done, where only the DaemonSet's counts were read."""
    failing: Mapping[str, str] = field(default_factory=dict)
    """Those of `pending` in whose pod a container has failed."""
    silent: Mapping[str, str] = field(default_factory=dict)
    """The pods of those of `pending` whose status gives no cause."""

    @property
    def left(self) -> int:
        return len(self.pending) + self.unnamed


@dataclass(frozen=True)
class RolloutWait:
    cluster: Cluster
    namespace: str
    name: str
    hosts: Mapping[str, str]
    """The hosts that must get a ready pod, by their Nodes' names."""
    alone: bool = False
    """No other Node has or had one of its pods, so the DaemonSet's counts can tell the end."""

    async def finish(
        self, patience: float, report: Callable[[str], None], warn: Callable[[Finding], None]
    ) -> list[Finding]:
        """Wait until all are done, or until none has finished for `patience` seconds.

        A pod that fails may yet start, once what it needs is there. So its cause goes to `warn`
        as soon as it is known, and the wait goes on.
        """
        fewest, since, pause = len(self.hosts) + 1, time.monotonic(), pauses(0.2, 10)
        looked = -math.inf
        told: set[str] = set()
        while True:
            asked = time.monotonic()
            late = asked >= since + patience
            look = late or asked >= max(since + _FIRST_LOOK, looked + _LATER_LOOKS)
            progress = await asyncio.to_thread(self.progress, by_node=look)
            looked = asked if look else looked
            if not late:
                for finding in self._news(progress.failing, told, patience):
                    warn(finding)
            if 0 < progress.left < fewest:
                fewest, since, pause = progress.left, time.monotonic(), pauses(0.2, 10)
                report(f"{len(self.hosts) - fewest} of {len(self.hosts)} pods are ready")
            elif late or not progress.left:
                return await asyncio.to_thread(self._findings, progress, patience)
            now = time.monotonic()
            # Every pool waits at once, so a slow answer must make them all ask less.
            await asyncio.sleep(min(max(next(pause), 4 * (now - asked)), since + patience - now))

    def progress(self, by_node: bool = True) -> RolloutProgress:
        """Without `by_node` it lists no pods while the counts show that some are not done: for
        such a list the API server reads all pods of the namespace."""
        path = f"/apis/apps/v1/namespaces/{self.namespace}/daemonsets/{self.name}"
        daemon_set = self.cluster.get(path)
        if daemon_set is None or not is_observed(daemon_set):
            why = "does not exist" if daemon_set is None else "controller has not acted"
            return RolloutProgress(dict.fromkeys(self.hosts, f"the DaemonSet {why}"))

        counts = ("desiredNumberScheduled", "updatedNumberScheduled", "numberReady")
        desired, updated, ready = (daemon_set["status"].get(key, 0) for key in counts)
        if self.alone and desired == len(self.hosts):
            if updated == ready == desired:
                return RolloutProgress({})
            rolls = daemon_set["spec"]["updateStrategy"]["type"] != "OnDelete"
            left = desired - (min(updated, ready) if rolls else ready)
            if left and not by_node:
                return RolloutProgress({}, unnamed=left)

        pending, outdated, failing, silent = {}, [], {}, {}
        for node, pod in self.cluster.daemon_pods(daemon_set, self.hosts).items():
            if pod.problem:
                pending[node] = pod.problem
                # Kubernetes is about to replace an old pod, whose failure this `up` may cure.
                if pod.failing and (pod.on_delete or not pod.outdated):
                    failing[node] = pod.problem
                elif pod.name and pod.problem == NOT_READY:
                    silent[node] = pod.name
            elif pod.outdated and pod.on_delete:
                outdated.append(node)
            elif pod.outdated:
                pending[node] = _AWAITS_TURN
        return RolloutProgress(pending, tuple(outdated), failing=failing, silent=silent)

    def _news(
        self, failing: Mapping[str, str], told: set[str], patience: float
    ) -> Iterator[Finding]:
        """One finding for each cause that `told` lacks, which gains it."""
        new = {node: why for node, why in failing.items() if cause_of(node, why) not in told}
        told.update(cause_of(node, why) for node, why in new.items())
        remedy = f"Kubernetes tries again, and `up` fails after {patience:g} s without progress."
        for cause, nodes in by_cause(new):
            hosts = (self.hosts[node] for node in nodes)
            yield outcomes.POD_FAILING(f"{self.name}: {cause}", *hosts, remedy=remedy)

    def _warning(self, pod: str | None) -> str | None:
        """A volume that cannot be mounted, or a probe that fails, shows only in a pod's events."""
        path = f"/api/v1/namespaces/{self.namespace}/events"
        fields = f"involvedObject.name={pod},type=Warning"
        try:
            return last_warning(self.cluster.items(path, fieldSelector=fields)) if pod else None
        except CloudError:  # An account that may not list events still learns which hosts stalled.
            return None

    def _findings(self, progress: RolloutProgress, patience: float) -> list[Finding]:
        died, stalled = [], {}
        for node, reason in progress.pending.items():
            live = None if reason == _AWAITS_TURN else self.cluster.node(node)
            if reason == _AWAITS_TURN or (live and live.ready):
                stalled[node] = self._warning(progress.silent.get(node)) or reason
            else:
                died.append(self.hosts[node])
        findings = []
        if died:
            message = f"{self.name}: Nodes became NotReady during the rollout"
            remedy = "The next `up` rolls the other hosts without them."
            findings.append(update.node_not_ready.rule(message, *died, remedy=remedy))
        for cause, nodes in by_cause(stalled):
            hosts = [self.hosts[node] for node in nodes]
            message = f"{self.name} made no progress for {patience:g} s: {cause}"
            remedy = f"See `kubectl -n {self.namespace} describe pod`. {outcomes.ROLLOUT.remedy}"
            if cause == _AWAITS_TURN:
                remedy = "They follow once the other pods are ready."
            findings.append(outcomes.ROLLOUT(message, *hosts, remedy=remedy))
        if progress.outdated:
            message = f"{self.name} updates `OnDelete`, and these hosts still run an old pod"
            outdated = (self.hosts[node] for node in progress.outdated)
            findings.append(status.pods_outdated.rule(message, *outdated))
        return findings


async def await_registration(
    nova: Nova, pending: Collection[str], expected: Collection[str], seconds: float
) -> set[str]:
    """Those of `pending` that have registered, once all of `expected` have or time is up."""
    deadline, pause = time.monotonic() + seconds, pauses(0.5, 10)
    while True:
        found = await asyncio.to_thread(nova.registered, pending) if pending else set()
        left = deadline - time.monotonic()
        if found.issuperset(expected) or left <= 0:
            return found
        await asyncio.sleep(min(next(pause), left))


def pauses(seconds: float, longest: float) -> Iterator[float]:
    """The growing pauses between the looks at something that takes its time."""
    while True:
        yield seconds
        seconds = min(seconds * 1.5, longest)
