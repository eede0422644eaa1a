"""A cluster and a cloud in memory, as far as `up` reads them before its first resource."""

from dataclasses import dataclass, field

from novapool.cloud import cluster
from novapool.cloud.update import read_update
from novapool.fleet.packed import pack
from novapool.impact.deployed import deployed_by
from novapool.render import render_pool
from novapool.rules.update import before
from novapool.snapshot import Service
from tests.fleets import TODAY


@dataclass
class Cluster(cluster.Cluster):
    """`objects` holds what each API path answers. Other lists are empty. It ignores selectors."""

    objects: dict = field(default_factory=dict)
    asked: list = field(default_factory=list)

    def get(self, path, **query):
        self.asked.append(path)
        found = self.objects.get(path, [] if "limit" in query else None)
        return {"items": found, "metadata": {}} if isinstance(found, list) else found

    def identity(self):
        return "the-cluster"


def node(name, ready=True, labels=None, annotations=None):
    metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
    return {
        "metadata": metadata,
        "status": {"conditions": [{"type": "Ready", "status": str(ready)}]},
    }


@dataclass
class Nova:
    hosts: tuple = ()
    held: list = field(default_factory=list)
    busy: tuple = ()
    in_dead_cell: tuple = ()

    def identity(self):
        return "the-cloud"

    def traits(self, prefix):
        return []

    def aggregates(self):
        return self.held

    def compute_services(self):
        ids = {host: "" if host in self.in_dead_cell else f"id-{host}" for host in self.hosts}
        return {host: Service(id, bool(id), True, "", "nova") for host, id in ids.items()}

    def providers(self, hosts):
        return {host: host for host in hosts}

    def occupied(self, hosts):
        return set(self.busy).intersection(hosts).difference(self.in_dead_cell)


def gate_of(plan, cluster=None, nova=None):
    wanted = deployed_by(plan, [render_pool(plan, name) for name in plan.pools])
    return read_update(plan, wanted, cluster and (lambda: cluster), nova, pack(plan.fleet), TODAY)


def findings_before_up(plan, rule, cluster=None, nova=None):
    return [found for found in before(gate_of(plan, cluster, nova)) if found.rule == rule]
