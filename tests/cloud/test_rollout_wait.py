import asyncio

import pytest

from novapool.cloud.rollout_wait import RolloutWait

NODES = ["n1", "n2", "n3"]


class Cluster:
    """Gives a DaemonSet's counts of updated and ready pods in turn, and then stays at the last."""

    def __init__(self, strategy, *counts):
        self.strategy, self.counts, self.pod_lists = strategy, list(counts), 0

    def get(self, path):
        self.updated, self.ready = self.counts.pop(0) if self.counts[1:] else self.counts[0]
        counts = {"updatedNumberScheduled": self.updated, "numberReady": self.ready}
        return {
            "metadata": {"name": "ds", "namespace": "ns", "uid": "u", "generation": 1},
            "spec": {"selector": {"matchLabels": {}}, "updateStrategy": {"type": self.strategy}},
            "status": {"observedGeneration": 1, "desiredNumberScheduled": 3, **counts},
        }

    def items(self, path, **query):
        return [{"revision": 2, "metadata": self._metadata("revision", True)}]

    def pods(self, namespace, labels):
        self.pod_lists += 1
        for number, node in enumerate(NODES):
            ready = {"type": "Ready", "status": str(number < self.ready)}
            metadata = self._metadata(node, number < self.updated)
            yield {
                "metadata": metadata,
                "spec": {"nodeName": node},
                "status": {"conditions": [ready]},
            }

    def node(self, name):
        return type("Node", (), {"ready": True})

    def _metadata(self, name, new):
        labels = {"controller-revision-hash": "new" if new else "old"}
        return {"name": name, "uid": name, "labels": labels, "ownerReferences": [{"uid": "u"}]}


@pytest.mark.parametrize(
    ("strategy", "counts", "patience", "pod_lists", "found"),
    [
        ("RollingUpdate", [(1, 2), (2, 3), (3, 3)], 600, 0, []),
        ("OnDelete", [(1, 1), (1, 3)], 600, 1, [("pods-outdated", ("n2", "n3"))]),
        ("RollingUpdate", [(3, 2)], 0.1, 1, [("rollout", ("n3",))]),
    ],
)
def test_pods_are_listed_only_to_name_hosts(strategy, counts, patience, pod_lists, found):
    cluster = Cluster(strategy, *counts)
    wait = RolloutWait(cluster, "ns", "ds", {node: node for node in NODES}, alone=True)

    findings = asyncio.run(wait.finish(patience, lambda status: None))

    assert [(each.rule, each.hosts) for each in findings] == found
    assert cluster.pod_lists == pod_lists
