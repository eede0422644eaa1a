"""The floor for a first `up`: the same writes through plain clients, with nothing checked."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from lab import Lab
from novapool.cloud.cluster import Cluster
from novapool.cloud.connections import KubernetesConnection
from novapool.plan import AggregatePlan, Plan
from novapool.render import render_fleet


def deploy(lab: Lab, plan: Plan) -> float:
    """Returns the seconds that it takes, without the rendering."""
    objects = list(render_fleet(plan))
    cluster = Cluster(KubernetesConnection(kubeconfig=str(lab.kubeconfig)))
    compute: Any = lab.openstack().compute
    started = time.perf_counter()

    def call(method: str, path: str, body: object = None) -> Any:
        return compute.request(path, method, json=body, microversion="2.87", raise_exc=True).json()

    def fill(planned: AggregatePlan) -> None:
        about = {"name": planned.name, "availability_zone": planned.zone}
        made = call("POST", "/os-aggregates", {"aggregate": about})["aggregate"]
        path = f"/os-aggregates/{made['id']}/action"
        for member in planned.members:
            call("POST", path, {"add_host": {"host": member}})
        call("POST", path, {"set_metadata": {"metadata": dict(planned.metadata)}})

    members = {host.service for host in plan.hosts.values()}
    listed = call("GET", "/os-services?binary=nova-compute")["services"]
    services = [f"/os-services/{each['id']}" for each in listed if each["host"] in members]
    _each(services, lambda path: call("PUT", path, {"status": "disabled"}))
    for item in (item for item in objects if item["kind"] != "Node"):
        cluster.apply(item, "bare")
    _each((item for item in objects if item["kind"] == "Node"), lambda n: cluster.apply(n, "bare"))
    while _ready_pods(cluster, plan) < 2 * len(plan.hosts):
        time.sleep(1)
    # Nova loses memberships when one host joins several aggregates at once.
    for kind in ("zone", "cpu", "pool"):
        _each((planned for planned in plan.aggregates.values() if planned.kind == kind), fill)
    _each(services, lambda path: call("PUT", path, {"status": "enabled"}))
    return time.perf_counter() - started


def _ready_pods(cluster: Cluster, plan: Plan) -> int:
    return sum(found["status"]["numberReady"] for found in cluster.daemon_sets(plan.fleet.name))


def _each(items: Iterable[Any], work: Callable[[Any], object]) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, items))
