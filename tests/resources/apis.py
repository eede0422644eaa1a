"""A cluster and a cloud in memory, which answer the program and take its resources."""

import copy
import datetime
import hashlib
import itertools
import json
import threading
from types import SimpleNamespace

from lab.cluster.pods import next_status
from novapool.cloud import cluster
from novapool.cloud.cluster import WriteConflict
from novapool.cloud.connections import CloudError
from novapool.snapshot import LiveAggregate, Server, Service

_KINDS = {
    f"{kind.lower()}s": kind
    for kind in [
        "Node",
        "Namespace",
        "DaemonSet",
        "ConfigMap",
        "Secret",
        "Lease",
        "Pod",
        "ControllerRevision",
        "Event",
    ]
}


def selects(selector, labels):
    terms = (term.partition("=") for term in selector.split(",") if term)
    return all(
        labels.get(key) == value if equals else (key.lstrip("!") in labels) != (key[0] == "!")
        for key, equals, value in terms
    )


class Cluster(cluster.Cluster):
    """Its DaemonSet controller acts at once, and replaces no pod. The pods' states follow from
    their images' names, as in the lab."""

    configuration = SimpleNamespace(
        host="https://192.0.2.1",
        ssl_ca_cert=None,
        verify_ssl=True,
        proxy=None,
        tls_server_name=None,
    )

    def __init__(self):
        self.uid = "cluster-1"
        self.ready = {}
        """Whether each Node is."""
        self.objects = {}
        """By kind and name. A Node is here only while it is marked."""
        self.other_pods = []
        self.virsh = {}
        """What each Node's libvirt pod prints. The others refuse an exec."""
        self.before_call = self.on_pod_end = lambda *_: None
        self._pods, self._revisions = {}, {}
        self._ticks, self._turn = itertools.count(), threading.RLock()

    @property
    def now(self):
        moment = datetime.datetime(2030, 1, 1) + datetime.timedelta(seconds=next(self._ticks))
        return f"{moment:%Y-%m-%dT%H:%M:%SZ}"

    def put(self, manifest):
        with self._turn:
            self.objects[manifest["kind"], manifest["metadata"]["name"]] = copy.deepcopy(manifest)
            self._control()

    def delete(self, manifest):
        with self._turn:
            kind, name = manifest["kind"], manifest["metadata"]["name"]
            self.objects.pop((kind, name), None)
            for key, item in list(self.objects.items()):
                about = item["metadata"]
                owners = [(o["kind"], o["name"]) for o in about.get("ownerReferences", ())]
                if (kind, name) in (*owners, ("Namespace", about.get("namespace"))):
                    del self.objects[key]
            self._control()

    def delete_pod(self, node, daemon_set):
        with self._turn:
            del self._pods[daemon_set, node]
            self._control()

    def execute(self, cluster, container, command, seconds):
        (node,) = (
            n for (_, n), pod in self._pods.items() if pod["metadata"]["name"] == container.pod
        )
        if node not in self.virsh:
            raise CloudError("the API answered 403 to an exec")
        return self.virsh[node]

    def marks(self, node):
        return self.objects.get(("Node", node), {"metadata": {"name": node}})["metadata"]

    def pods_now(self):
        """By DaemonSet and Node."""
        with self._turn:
            self._control()
            return {key: self._with_status(pod) for key, pod in self._pods.items()}

    def running(self):
        """For each Node that has pods, the digest of each one's template by its DaemonSet."""
        found = {}
        for (daemon_set, node), pod in sorted(self.pods_now().items(), key=lambda pair: pair[0][1]):
            found.setdefault(node, {})[daemon_set] = pod["metadata"]["labels"][_HASH]
        return found

    def outdated(self):
        return {
            key
            for key, pod in self.pods_now().items()
            if pod["metadata"]["labels"][_HASH] != _revision(self.objects["DaemonSet", key[0]])
        }

    def _request(self, method, path, headers, body=None, fields=None):
        self.before_call(method, path)
        with self._turn:
            *_, above, last = path.partition("?")[0].split("/")
            if method == "GET":
                self._control()
                return self._read(path, above, last, fields)
            body = json.loads(body)
            if method == "POST":
                above, last = last, body["metadata"]["name"]
            written = self._write(method, (_KINDS[above], last), body, headers, path)
            self._control()
            return written

    def _write(self, method, key, body, headers, path):
        if key[0] == "Pod":
            for place, pod in list(self._pods.items()):
                if pod["metadata"]["uid"] == body["preconditions"]["uid"]:
                    self._end(place)
            return {}
        if method == "DELETE":
            return self.objects.pop(key, None)
        if method == "POST" and key in self.objects:
            raise WriteConflict("it exists")
        if "merge" in headers["Content-Type"]:
            about = self.objects[key]["metadata"]
            for part, values in body["metadata"].items():
                is_map = isinstance(values, dict)
                about[part] = (
                    {k: v for k, v in about[part].items() if k not in values} if is_map else values
                )
        else:
            if key[0] == "Node" and key[1] not in self.ready:
                raise WriteConflict("the uid differs")
            manager = path.partition("fieldManager=")[2].partition("&")[0]
            about = body["metadata"] | {
                "resourceVersion": "1",
                "managedFields": [{"manager": manager}],
            }
            self.objects[key] = body | {"metadata": about, "kind": key[0]}
        return self._node(key[1]) if key[0] == "Node" else self.objects[key]

    def _read(self, path, above, last, fields):
        if path == "/apis/cert-manager.io/v1":
            return {}
        if last == "kube-system":
            return {"metadata": {"uid": self.uid}}
        if last not in _KINDS:
            return next(
                (o for o in self._all(_KINDS[above]) if o["metadata"]["name"] == last), None
            )
        node = fields.get("fieldSelector", "").partition("spec.nodeName=")[2]
        items = [
            item
            for item in self._all(_KINDS[last])
            if selects(fields.get("labelSelector", ""), item["metadata"].get("labels", {}))
            if not node or item["spec"]["nodeName"] == node
            if "/namespaces/" not in path or item["metadata"].get("namespace") == above
        ]
        return {"items": items, "metadata": {}}

    def _all(self, kind):
        if kind == "Node":
            return list(map(self._node, self.ready))
        if kind == "Pod":
            return [*self.other_pods, *map(self._with_status, self._pods.values())]
        if kind == "ControllerRevision":
            return list(self._revisions.values())
        found = [item for (of_kind, _), item in self.objects.items() if of_kind == kind]
        return list(map(self._with_counts, found)) if kind == "DaemonSet" else found

    def _node(self, name):
        conditions = [{"type": "Ready", "status": str(self.ready[name])}]
        return {"metadata": copy.deepcopy(self.marks(name)), "status": {"conditions": conditions}}

    def _control(self):
        wanted = {}
        for (kind, name), daemon_set in self.objects.items():
            if kind == "DaemonSet":
                template = daemon_set["spec"]["template"]
                about = _owned(daemon_set)
                revision = {"metadata": about, "data": {"spec": {"template": template}}}
                self._revisions[name, about["labels"][_HASH]] = revision | {
                    "revision": next(self._ticks)
                }
                for node in self.ready:
                    selector = template["spec"]["nodeSelector"]
                    if selector.items() <= self.marks(node).get("labels", {}).items():
                        wanted[name, node] = template["spec"], about
        for key, pod in list(self._pods.items()):
            if key not in wanted or wanted[key][1]["namespace"] != pod["metadata"]["namespace"]:
                self._end(key)
        for key in wanted.keys() - self._pods.keys():
            spec, about = wanted[key]
            name = f"{key[0]}-{next(self._ticks)}"
            metadata = about | {"name": name, "uid": name, "creationTimestamp": self.now}
            self._pods[key] = {
                "metadata": metadata,
                "spec": spec | {"nodeName": key[1]},
                "status": {},
            }
        for key in [key for key in self._revisions if ("DaemonSet", key[0]) not in self.objects]:
            del self._revisions[key]

    def _end(self, key):
        self.on_pod_end(*key)
        del self._pods[key]

    def _with_status(self, pod):
        return pod | {"status": next_status(pod, self.ready.get(pod["spec"]["nodeName"])) or {}}

    def _with_counts(self, daemon_set):
        about, newest = daemon_set["metadata"], _revision(daemon_set)
        pods = [
            self._with_status(p) for (name, _), p in self._pods.items() if name == about["name"]
        ]
        return daemon_set | {
            "metadata": about | {"uid": about["name"], "generation": 1},
            "status": {
                "observedGeneration": 1,
                "desiredNumberScheduled": len(pods),
                "currentNumberScheduled": len(pods),
                "updatedNumberScheduled": sum(
                    p["metadata"]["labels"][_HASH] == newest for p in pods
                ),
                "numberReady": sum(p["status"].get("phase") == "Running" for p in pods),
            },
        }


_HASH = "controller-revision-hash"
_digests = {}


def _revision(daemon_set):
    template = daemon_set["spec"]["template"]
    if id(template) not in _digests:
        text = json.dumps(template, sort_keys=True)
        _digests[id(template)] = template, hashlib.sha256(text.encode()).hexdigest()[:10]
    return _digests[id(template)][1]


def _owned(daemon_set):
    about, template = daemon_set["metadata"], daemon_set["spec"]["template"]["metadata"]
    return {
        "name": about["name"],
        "namespace": about["namespace"],
        "labels": template["labels"] | {_HASH: _revision(daemon_set)},
        "annotations": template["annotations"],
        "ownerReferences": [{"uid": about["name"]}],
    }


class Nova:
    """A change that Nova would refuse fails the test."""

    def __init__(self):
        self.hosts = set()
        """Those that have registered."""
        self.busy = set()
        self.held = {}
        self.held_flavors = {}
        self.disabled = {}
        """The reason, by host."""
        self.address = "nova.example.net"
        self.in_dead_cell = set()
        self.acted = {}
        """When a server of each host was last started."""
        self.migrations = {}
        """For each host, the look at which its migration has ended."""
        self.holders = {}
        """The providers of each trait."""
        self.before_call = lambda *_: None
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
        return {a.zone: sorted(a.members) for a in self.held.values() if a.zone and a.members}

    def _zones_by_host(self):
        zoned = [aggregate for aggregate in [*self.held.values()] if aggregate.zone]
        return {host: {a.zone for a in zoned if host in a.members} for host in [*self.hosts]}

    # What follows stands in for the client.

    def identity(self):
        return self.address

    def endpoint(self):
        return f"https://{self.address}/"

    def project(self):
        return "admin"

    def aggregates(self):
        self.before_call("aggregates")
        return list(self.held.values())

    def compute_services(self, host=None):
        self.before_call("services")
        zones = self._zones_by_host()
        return {
            name: Service(
                "" if name in self.in_dead_cell else f"id-{name}",
                True,
                name not in self.disabled,
                self.disabled.get(name, ""),
                min(zones[name], default="nova"),
            )
            for name in zones
        }

    def flavors(self):
        return self.held_flavors

    def registered(self, hosts):
        return self.hosts.intersection(hosts)

    def providers(self, hosts):
        return {host: host for host in self.hosts.intersection(hosts)}

    def providers_in(self, aggregate):
        return aggregate.members - self.lost_by_placement

    def providers_with(self, trait):
        return set(self.holders.get(trait, ()))

    def traits(self, prefix):
        return [trait for trait in self.holders if trait.startswith(prefix)]

    def create_trait(self, trait):
        self.before_call("trait")
        self.holders.setdefault(trait, set())

    def delete_trait(self, trait):
        del self.holders[trait]

    def set_trait(self, provider, trait, held):
        (self.holders[trait].add if held else self.holders[trait].discard)(provider)

    def occupied(self, hosts):
        return self.busy.intersection(hosts) - self.in_dead_cell

    def acted_since(self, host, since):
        return self.acted.get(host, "") >= since

    def servers_on(self, host):
        self.before_call("servers")
        return [Server(host, "guest", host, "ACTIVE")] if host in self.busy else []

    def migrating(self, host=None, stalled=True):
        self.before_call("migrations")
        for name in [host] if host else list(self.migrations):
            if (looks := self.migrations.get(name, 0)) > 1:
                self.migrations[name] = looks - 1
            else:
                self.migrations.pop(name, None)
        return {name: {"guest"} for name in list(self.migrations) if host in (None, name)}

    def undecided(self):
        return set()

    def disable(self, service, reason):
        self.before_call("disable")
        self.disabled[service.id.removeprefix("id-")] = reason

    def enable(self, service):
        self.before_call("enable")
        del self.disabled[service.id.removeprefix("id-")]
