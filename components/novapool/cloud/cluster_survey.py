"""What the cluster holds before an `up`, and what that means for a plan."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from novapool.cloud.cert_manager import cert_manager_findings
from novapool.cloud.cluster import Cluster, LiveNode, is_ready, selector
from novapool.cloud.foreign_pods import foreign_pods
from novapool.cloud.images import unpinned_newcomers
from novapool.impact.deployed import Deployed, deployed_in
from novapool.plan import Finding, Plan, Severity
from novapool.render.labels import FLEET_LABEL, POOL_OBJECT_LABEL

NO_NODE = "no Node"
NOT_READY = "NotReady"
MAINTENANCE = "in maintenance"


@dataclass(frozen=True)
class ClusterSurvey:
    cluster: Cluster
    nodes: Mapping[str, LiveNode]
    excused: Mapping[str, str]
    """Why `up` does not wait for a host, by the host's name."""
    stuck_pods: Mapping[str, int]
    """Per pool, the pods on excused hosts that a rolling update counts as unavailable."""
    deployed: Deployed
    findings: tuple[Finding, ...]


def survey_cluster(plan: Plan, cluster: Cluster) -> ClusterSurvey:
    nodes = cluster.nodes()
    excused = {}
    managed = [host for host in plan.hosts.values() if host.managed]
    for host in managed:
        if host.node not in nodes:
            excused[host.name] = NO_NODE
        elif not nodes[host.node].ready:
            excused[host.name] = NOT_READY
        elif host.facts.maintenance:
            excused[host.name] = MAINTENANCE
    new = {
        host.node: host.name
        for host in managed
        if host.node in nodes and FLEET_LABEL not in nodes[host.node].labels
    }
    findings = (
        *_excuses(plan, excused),
        *_claims(plan, nodes),
        *_namespace(plan, cluster),
        *_occupants(plan, cluster, new),
        *unpinned_newcomers(plan, cluster, new.values()),
        *cert_manager_findings(plan.fleet, cluster),
    )
    stuck = Counter(
        plan.hosts[name].pool
        for name, why in excused.items()
        if _is_stuck(plan, cluster, name, why)
    )
    return ClusterSurvey(cluster, nodes, excused, stuck, _deployed(plan, cluster, nodes), findings)


def _deployed(plan: Plan, cluster: Cluster, nodes: Mapping[str, LiveNode]) -> Deployed:
    ours = selector({FLEET_LABEL: plan.fleet.name})
    objects = [
        {**each, "kind": "DaemonSet"}
        for each in cluster.items("/apis/apps/v1/daemonsets", labelSelector=ours)
    ]
    for node in nodes.values():
        metadata = {"name": node.name, "labels": node.labels, "annotations": node.annotations}
        objects.append({"kind": "Node", "metadata": metadata})
    return deployed_in(plan.fleet.name, objects)


def _is_stuck(plan: Plan, cluster: Cluster, name: str, why: str) -> bool:
    host = plan.hosts[name]
    if why != MAINTENANCE or not host.runs_compute:
        # The pods tolerate every taint, so a dead Node always has one or is about to.
        return why == NOT_READY and host.runs_compute
    labels = {FLEET_LABEL: plan.fleet.name, POOL_OBJECT_LABEL: plan.pools[host.pool].id}
    pods = cluster.pods(plan.fleet.namespace, labels, fieldSelector=f"spec.nodeName={host.node}")
    return any(not is_ready(pod) for pod in pods)


def _excuses(plan: Plan, excused: Mapping[str, str]) -> Iterator[Finding]:
    for reason, rule, message, remedy in (
        (
            NO_NODE,
            "node-missing",
            "hosts have no Kubernetes Node, so nothing runs on them",
            "Join them to the cluster and run `up` again, or set `node:` to their Nodes' names.",
        ),
        (
            NOT_READY,
            "node-not-ready",
            "Nodes are NotReady; the other hosts roll without waiting for them",
            "Their nova-compute pods catch up when they return.",
        ),
        (
            MAINTENANCE,
            "host-maintenance",
            "hosts are marked `maintenance`, so `up` does not wait for them",
            "Remove the mark when they are back.",
        ),
    ):
        if hosts := tuple(name for name, why in excused.items() if why == reason):
            at = plan.fleet.locate("hosts", hosts[0])
            yield Finding(rule, Severity.WARNING, message, hosts, remedy=remedy, location=at)


def _claims(plan: Plan, nodes: Mapping[str, LiveNode]) -> Iterator[Finding]:
    claimed = defaultdict(list)
    for host in plan.hosts.values():
        owner = nodes[host.node].labels.get(FLEET_LABEL) if host.node in nodes else None
        if host.managed and owner not in (None, plan.fleet.name):
            claimed[owner].append(host.name)
    for owner, hosts in claimed.items():
        yield Finding(
            "node-claimed",
            Severity.ERROR,
            f"the Nodes of these hosts belong to the fleet {owner!r}",
            tuple(hosts),
            remedy="Remove them from that fleet first. If this is that fleet, restore its `name`.",
            location=plan.fleet.locate("hosts", hosts[0]),
        )


def _occupants(plan: Plan, cluster: Cluster, new: Mapping[str, str]) -> Iterator[Finding]:
    """`new` holds the hosts that get our pods for the first time, by Node."""
    hosts: dict[str, set[str]] = defaultdict(set)
    for pod in foreign_pods(cluster, new):
        hosts[pod.owner].add(new[pod.node])
    for owner, names in sorted(hosts.items()):
        yield Finding(
            "foreign-pods",
            Severity.ERROR,
            f"hosts still run the pods of {owner}, and a host can have only one libvirt and one "
            "nova-compute",
            tuple(sorted(names)),
            remedy="Take those pods off them first, or leave the hosts out of `manage_pods`.",
            location=plan.fleet.locate("manage_pods"),
        )


def _namespace(plan: Plan, cluster: Cluster) -> Iterator[Finding]:
    # The provider would take over an existing namespace, and `destroy` would delete all in it.
    fleet = plan.fleet
    if not fleet.spec.kubernetes.create_namespace:
        return
    found = cluster.get(f"/api/v1/namespaces/{fleet.namespace}")
    if found and found["metadata"].get("labels", {}).get(FLEET_LABEL) != fleet.name:
        yield Finding(
            "namespace-claimed",
            Severity.ERROR,
            f"the namespace {fleet.namespace} exists and is not this fleet's",
            remedy="Set `kubernetes.create_namespace: false`, or name another namespace.",
            location=fleet.locate("kubernetes", "namespace"),
        )
