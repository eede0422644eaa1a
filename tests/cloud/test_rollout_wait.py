import pytest

from novapool.cloud import cluster, waits
from novapool.cloud.waits import PodWait
from tests.cloud.site import PLAN

pytestmark = pytest.mark.usefixtures("slept")

NODES = ["n1", "n2", "n3"]
SPEC = {"containers": [{"name": "main", "image": "nova"}]}


class Cluster(cluster.Cluster):
    """Gives a DaemonSet's counts of updated and ready pods in turn, and then stays at the last."""

    containers = events = ()

    def __init__(self, *counts):
        self.counts, self.pod_lists = list(counts), 0

    def daemon_sets(self, fleet, namespace):
        return [self._daemon_set()]

    def _daemon_set(self):
        self.updated, self.ready = self.counts.pop(0) if self.counts[1:] else self.counts[0]
        counts = {"updatedNumberScheduled": self.updated, "numberReady": self.ready}
        return {
            "metadata": {"name": "ds", "namespace": "ns", "uid": "u", "generation": 1},
            "spec": {
                "selector": {"matchLabels": {}},
                "updateStrategy": {"type": "OnDelete"},
                "template": {"metadata": {}, "spec": SPEC},
            },
            "status": {"observedGeneration": 1, "desiredNumberScheduled": 3, **counts},
        }

    def items(self, path, **query):
        if path.endswith("/events"):
            return self.events
        return [{"revision": 2, "metadata": self._metadata("revision", True)}]

    def pods(self, namespace, labels):
        self.pod_lists += 1
        for number, node in enumerate(NODES):
            ready = {"type": "Ready", "status": str(number < self.ready)}
            metadata = self._metadata(node, number < self.updated)
            yield {
                "metadata": metadata,
                "spec": {"nodeName": node, **SPEC},
                "status": {"conditions": [ready], "initContainerStatuses": self.containers},
            }

    def node(self, name):
        return type("Node", (), {"ready": True})

    def _metadata(self, name, new):
        labels = {"controller-revision-hash": "new" if new else "old"}
        return {"name": name, "uid": name, "labels": labels, "ownerReferences": [{"uid": "u"}]}


def wait_for(cluster):
    return PodWait(cluster, PLAN.fleet, {"ds": {node: node for node in NODES}})


@pytest.mark.parametrize(
    ("counts", "patience", "pod_lists", "found"),
    [
        ([(3, 1), (3, 2), (3, 3)], 600, 0, []),
        ([(1, 1), (1, 3)], 600, 1, [("pods-outdated", ("n2", "n3"))]),
        ([(3, 2)], 5, 1, [("rollout", ("n3",))]),
    ],
)
def test_pods_are_listed_only_to_name_hosts(counts, patience, pod_lists, found):
    fake = Cluster(*counts)
    wait = wait_for(fake)

    findings = wait.finish(patience, lambda status: None, pytest.fail)

    assert [(each.rule, each.hosts) for each in findings] == found
    assert fake.pod_lists == pod_lists


def test_a_pod_that_cannot_mount_a_volume_says_which():
    fake = Cluster((3, 2))
    fake.events = [
        {"lastTimestamp": "2027-01-01T00:00:09Z", "message": "/etc/machine-id is not a file"},
        {"lastTimestamp": "2027-01-01T00:00:01Z", "message": "an earlier fault"},
    ]
    wait = wait_for(fake)

    (finding,) = wait.finish(5, lambda status: None, pytest.fail)

    assert finding.message.endswith("the pod is not ready: /etc/machine-id is not a file")


def failing(*counts):
    fake = Cluster(*counts)
    last = {"terminated": {"exitCode": 1, "message": "The bus refuses Nova. Set `queues`.\n"}}
    state = {"waiting": {"reason": "CrashLoopBackOff"}}
    fake.containers = [{"name": "prepare", "state": state, "lastState": last}]
    return wait_for(fake)


def test_the_error_carries_the_pods_own_message():
    (finding,) = failing((3, 1)).finish(5, print, print)

    assert finding.hosts == ("n2", "n3")
    assert finding.message.endswith("prepare failed: The bus refuses Nova. Set `queues`.")


def test_a_pods_cause_is_shown_once_and_early_and_it_may_still_start(monkeypatch):
    monkeypatch.setattr(waits, "_FIRST_LOOK", 0)
    monkeypatch.setattr(waits, "_LATER_LOOKS", 0)
    warnings = []

    findings = failing((2, 1), (2, 1), (3, 3)).finish(600, print, warnings.append)

    assert [(each.rule, each.hosts) for each in warnings] == [("pod-failing", ("n2", "n3"))]
    assert "The bus refuses Nova" in warnings[0].message
    assert findings == []
