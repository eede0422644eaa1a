"""A cluster and a cloud in memory, which answer the program's reads and take its resources."""

import hashlib
import json
from types import SimpleNamespace

from lab.cluster.pods import next_status
from novapool.cloud import cluster
from novapool.snapshot import LiveAggregate, Service


def selects(selector, labels):
    terms = (term.partition("=") for term in selector.split(",") if term)
    return all(
        labels.get(key) == value if equals else key.removeprefix("!") not in labels
        for key, equals, value in terms
    )


class Cluster(cluster.Cluster):
    """A DaemonSet has a pod of its newest template on each of its Nodes at once. The pods' states
    follow from their images' names, as in the lab."""

    def __init__(self):
        self.ready = {}
        """Whether each Node is."""
        self.objects = {}
        """By kind and name. A Node is here only while it is patched."""
        self.other_pods = []

    def apply(self, manifest):
        kind, name = manifest["kind"], manifest["metadata"]["name"]
        assert kind != "Node" or name in self.ready, "this patch would create an empty Node"
        self.objects[kind, name] = manifest

    def delete(self, manifest):
        del self.objects[manifest["kind"], manifest["metadata"]["name"]]

    def marks(self, node):
        return self.objects.get(("Node", node), {"metadata": {"name": node}})["metadata"]

    def running(self):
        """For each Node that has pods, the digest of each one's template by its DaemonSet."""
        found = {}
        for daemon_set in self._daemon_sets():
            for pod in self._pods_of(daemon_set):
                on_node = found.setdefault(pod["spec"]["nodeName"], {})
                on_node[daemon_set["metadata"]["name"]] = _revision(daemon_set)
        return found

    def get(self, path, labelSelector="", fieldSelector="", **query):
        *_, above, last = path.split("/")
        if path == "/apis/cert-manager.io/v1":
            return {}
        if above == "namespaces":
            return self.objects.get(("Namespace", last))
        if above in ("nodes", "daemonsets"):
            return next((o for o in self._all(above) if o["metadata"]["name"] == last), None)
        node = fieldSelector.partition("spec.nodeName=")[2]
        items = [
            item
            for item in self._all(last)
            if selects(labelSelector, item["metadata"].get("labels", {}))
            and (not node or item["spec"]["nodeName"] == node)
        ]
        return {"items": items, "metadata": {}}

    def _all(self, resource):
        if resource == "nodes":
            return [
                {
                    "metadata": self.marks(name),
                    "status": {"conditions": [{"type": "Ready", "status": str(ready)}]},
                }
                for name, ready in self.ready.items()
            ]
        sets = self._daemon_sets()
        return {
            "daemonsets": lambda: list(map(self._with_status, sets)),
            "controllerrevisions": lambda: [{"revision": 1, "metadata": _owned(s)} for s in sets],
            "pods": lambda: [*self.other_pods, *(pod for s in sets for pod in self._pods_of(s))],
            "events": list,
        }[resource]()

    def _daemon_sets(self):
        return [found for (kind, _), found in self.objects.copy().items() if kind == "DaemonSet"]

    def _pods_of(self, daemon_set):
        spec, metadata = daemon_set["spec"]["template"]["spec"], _owned(daemon_set)
        for node, ready in self.ready.items():
            if spec["nodeSelector"].items() <= self.marks(node).get("labels", {}).items():
                pod = {"metadata": metadata, "spec": spec | {"nodeName": node}, "status": {}}
                yield pod | {"status": next_status(pod, ready) or {}}

    def _with_status(self, daemon_set):
        phases = [pod["status"].get("phase") for pod in self._pods_of(daemon_set)]
        metadata = daemon_set["metadata"]
        return daemon_set | {
            "metadata": metadata | {"uid": metadata["name"], "generation": 1},
            "status": {
                "observedGeneration": 1,
                "desiredNumberScheduled": len(phases),
                "updatedNumberScheduled": len(phases),
                "numberReady": phases.count("Running"),
            },
        }


def _revision(daemon_set):
    template = json.dumps(daemon_set["spec"]["template"], sort_keys=True)
    return hashlib.sha256(template.encode()).hexdigest()[:10]


def _owned(daemon_set):
    name, labels = (
        daemon_set["metadata"]["name"],
        daemon_set["spec"]["template"]["metadata"]["labels"],
    )
    return {
        "name": f"{name}-pod",
        "uid": f"{name}-pod",
        "labels": labels | {"controller-revision-hash": _revision(daemon_set)},
        "ownerReferences": [{"uid": name}],
    }


class Nova:
    """A change that Nova would refuse fails the test."""

    def __init__(self):
        self.hosts = set()
        """Those that have registered."""
        self.busy = set()
        self.held = {}
        self.disabled = {}
        """The reason, by host."""
        self.traits = {}
        self.lost_by_placement = set()
        self.agents = []
        self.neutron = SimpleNamespace(
            get_endpoint=lambda: "neutron",
            get=lambda url, params: SimpleNamespace(json=lambda: {"agents": self.agents}),
        )

    def set_aggregate(self, name, hosts, zone=None, metadata=None):
        assert self.hosts.issuperset(hosts), f"{name} is given a host that has not registered"
        before = self._zones_by_host()
        self.held[name] = LiveAggregate(
            name, name, zone, metadata or {}, frozenset(hosts), f"id-{name}"
        )
        after = self._zones_by_host()
        assert all(len(zones) < 2 for zones in after.values()), f"a host has two zones: {after}"
        assert all(before[host] == after[host] for host in self.busy), "a server changes its zone"

    def members(self):
        return {name: sorted(aggregate.members) for name, aggregate in self.held.items()}

    def zones(self):
        return {a.zone: sorted(a.members) for a in self.aggregates() if a.zone and a.members}

    def _zones_by_host(self):
        zoned = [aggregate for aggregate in self.aggregates() if aggregate.zone]
        return {host: {a.zone for a in zoned if host in a.members} for host in self.hosts}

    # What follows stands in for the client.

    def aggregates(self):
        return list(self.held.values())

    def compute_services(self, host=None):
        return {
            name: Service(
                f"id-{name}", True, name not in self.disabled, self.disabled.get(name, ""), ""
            )
            for name in self.hosts
        }

    def registered(self, hosts):
        return self.hosts.intersection(hosts)

    def providers(self, hosts):
        return {host: host for host in self.hosts.intersection(hosts)}

    def providers_in(self, aggregate):
        return aggregate.members - self.lost_by_placement

    def providers_with(self, trait):
        return self.traits.get(trait, set())

    def occupied(self, hosts):
        return self.busy.intersection(hosts)

    def disable(self, service, reason):
        self.disabled[service.id.removeprefix("id-")] = reason

    def enable(self, service):
        del self.disabled[service.id.removeprefix("id-")]
