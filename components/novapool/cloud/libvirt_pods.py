"""Runs scripts in the hosts' libvirt pods, several at a time."""

from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from typing import TypeVar

from novapool.cloud.cluster import Cluster, LiveNode
from novapool.cloud.connections import CloudError
from novapool.cloud.pod_exec import Container, execute
from novapool.cpu import CpuInputError
from novapool.fleet import Fleet
from novapool.fleet.schema import LibvirtPods
from novapool.render import labels

T = TypeVar("T")
Progress = Callable[[int, int], None]
"""Takes how many hosts are done, and of how many."""

NO_POD = "no libvirt pod is running"


@dataclass(frozen=True)
class Limits:
    parallel: int = 16
    seconds: float = 60
    """For each host."""


@dataclass
class LibvirtShell:
    cluster: Cluster | None
    limits: Limits
    containers: dict[str, Container] = field(default_factory=dict)
    """By Node, for the Nodes that are ready and run one."""
    images: dict[str, str] = field(default_factory=dict)
    obstacles: dict[str, str] = field(default_factory=dict)

    @classmethod
    def find(
        cls, cluster: Cluster, fleet: Fleet, nodes: Mapping[str, LiveNode], limits: Limits
    ) -> "LibvirtShell":
        shell = cls(cluster, limits)
        shell.obstacles = {
            name: NO_POD if node.ready else "the Node is NotReady" for name, node in nodes.items()
        }
        own = {labels.FLEET_LABEL: fleet.name, labels.COMPONENT_LABEL: labels.LIBVIRT}
        ours = LibvirtPods(namespace=fleet.namespace, selector=own, container=labels.LIBVIRT)
        ready = {name for name, node in nodes.items() if node.ready}
        only = {"fieldSelector": f"spec.nodeName={min(ready)}"} if len(ready) == 1 else {}
        for source in filter(None, (fleet.spec.discovery.libvirt_pods, ours)):
            for pod in cluster.pods(source.namespace, source.selector, **only):
                node, name = pod["spec"].get("nodeName"), pod["metadata"]["name"]
                running = pod.get("status", {}).get("phase") == "Running"
                images = {each["name"]: each["image"] for each in pod["spec"]["containers"]}
                if running and node in ready and source.container in images:
                    shell.containers[node] = Container(source.namespace, name, source.container)
                    shell.images[node] = images[source.container]
        return shell

    def run(self, node: str, script: str) -> str:
        if self.cluster is None or node not in self.containers:
            raise CloudError(self.obstacles.get(node, "the Node does not exist"))
        # The pod's own limit ends a virsh that hangs; closing the connection would leave it.
        limit = ("timeout", f"{self.limits.seconds + 5:g}")
        command = [*limit, "env", "LC_ALL=C", "sh", "-ec", script]
        return execute(self.cluster, self.containers[node], command, self.limits.seconds)

    def read_all(
        self,
        nodes: Collection[str],
        script: str,
        parse: Callable[[str], T],
        progress: Progress = lambda done, total: None,
    ) -> tuple[dict[str, T], dict[str, str]]:
        """What each Node said, and why the others said nothing."""
        answers, failures = {}, {}
        pool = ThreadPoolExecutor(self.limits.parallel)
        try:
            asked = {pool.submit(lambda n: parse(self.run(n, script)), n): n for n in nodes}
            for done, future in enumerate(as_completed(asked), 1):
                try:
                    answers[asked[future]] = future.result()
                except (CloudError, CpuInputError) as error:
                    failures[asked[future]] = str(error)
                progress(done, len(asked))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return answers, failures
