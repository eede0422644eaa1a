"""What the cluster holds before an `up`, and what that means for a plan."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from novapool.cloud.cluster import Cluster, LiveNode, is_ready
from novapool.plan import Finding, Plan, Severity
from novapool.render.labels import FLEET_LABEL, POOL_OBJECT_LABEL, SERVICE_ANNOTATION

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
    departed: tuple[str, ...]
    """Nova's names for the hosts that carry the fleet's label but are no longer in it."""
    findings: tuple[Finding, ...]


def survey_cluster(plan: Plan, cluster: Cluster) -> ClusterSurvey:
    nodes = cluster.nodes()
    excused = {}
    for host in plan.hosts.values():
        if host.node not in nodes:
            excused[host.name] = NO_NODE
        elif not nodes[host.node].ready:
            excused[host.name] = NOT_READY
        elif host.facts.maintenance:
            excused[host.name] = MAINTENANCE
    planned = {host.node for host in plan.hosts.values()}
    departed = tuple(
        node.annotations.get(SERVICE_ANNOTATION, node.name)
        for node in nodes.values()
        if node.labels.get(FLEET_LABEL) == plan.fleet.name and node.name not in planned
    )
    findings = (*_excuses(plan, excused), *_claims(plan, nodes), *_namespace(plan, cluster))
    stuck = _stuck_pods(plan, cluster, excused)
    return ClusterSurvey(cluster, nodes, excused, stuck, departed, findings)


def _stuck_pods(plan: Plan, cluster: Cluster, excused: Mapping[str, str]) -> Counter[str]:
    stuck: Counter[str] = Counter()
    for name, reason in excused.items():
        host = plan.hosts[name]
        if reason == NO_NODE:
            continue
        labels = {FLEET_LABEL: plan.fleet.name, POOL_OBJECT_LABEL: host.pool}
        pods = cluster.pods(
            plan.fleet.namespace, labels, fieldSelector=f"spec.nodeName={host.node}"
        )
        if any(reason == NOT_READY or not is_ready(pod) for pod in pods):
            stuck[host.pool] += 1
    return stuck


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
        if owner not in (None, plan.fleet.name):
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
