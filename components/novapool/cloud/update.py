"""Reads what `pulumi up` has to know, before it registers a resource and after the last."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from novapool.cloud.cluster import Cluster, foreign_pods
from novapool.cloud.nova import Nova
from novapool.fleet import Fleet
from novapool.fleet.images import libvirt_image
from novapool.impact.deployed import Deployed
from novapool.plan import Plan
from novapool.render import labels
from novapool.render.authority import API_VERSION
from novapool.schedule.update import MAINTENANCE, Update, is_aggregates_only
from novapool.snapshot import Snapshot, deployed_on
from novapool.snapshot.pods import image_of, is_ready


def read_update(
    plan: Plan, wanted: Deployed, connect: Callable[[], Cluster] | None, nova: Nova | None
) -> Update:
    """The lists come first. What costs a request for each host is read only where it matters."""
    snapshot = Snapshot()
    if connect and (
        plan.fleet.manages_pods or not (nova and is_aggregates_only(plan, nova.aggregates()))
    ):
        cluster = connect()
        nodes = cluster.nodes()
        deployed = deployed_on(plan, nodes.values(), cluster.daemon_sets(plan.fleet.name))
        outline = Update(plan, Snapshot(has_cluster=True, nodes=nodes, deployed=deployed), wanted)
        snapshot = _with_issuer(_with_pods(outline, cluster), plan.fleet, cluster)
    # Nova comes last, so that little can change between its answers and the guard.
    if nova:
        aggregates, services = nova.aggregates(), nova.compute_services()
        snapshot = replace(snapshot, has_cloud=True, aggregates=aggregates, services=services)
        outline = Update(plan, snapshot, wanted)
        # Of a cell that is down, Nova gives the services without an id, and none of the servers.
        answering = {host for host, service in services.items() if service.id}
        computes = {host.service for host in plan.hosts.values() if host.runs_compute}
        providers = nova.providers((computes & answering) - outline.registered)
        busy = nova.occupied(outline.occupied & answering) | (services.keys() - answering)
        snapshot = replace(snapshot, providers=providers, empty=outline.occupied - busy)
    return Update(plan, snapshot, wanted)


def _with_pods(update: Update, cluster: Cluster) -> Snapshot:
    plan, fleet = update.plan, update.plan.fleet
    ours, images, unready = {labels.FLEET_LABEL: fleet.name}, [], []
    if update.newcomers and "@" not in libvirt_image(fleet):
        pods = cluster.pods(fleet.namespace, ours | {labels.COMPONENT_LABEL: labels.LIBVIRT})
        images = list(map(image_of, pods))
    for host in (plan.hosts[name] for name, why in update.excused.items() if why == MAINTENANCE):
        of_pool = ours | {labels.POOL_OBJECT_LABEL: plan.pools[host.pool].id}
        pods = cluster.pods(fleet.namespace, of_pool, fieldSelector=f"spec.nodeName={host.node}")
        if not all(map(is_ready, pods)):
            unready.append(host.name)
    creates = fleet.spec.kubernetes.create_namespace
    namespace = cluster.get(f"/api/v1/namespaces/{fleet.namespace}") if creates else None
    return replace(
        update.snapshot,
        libvirt_images=images,
        unready_computes=unready,
        foreign_pods=[(pod.node, pod.owner) for pod in foreign_pods(cluster, update.newcomers)],
        namespace_labels=namespace["metadata"].get("labels", {}) if namespace else None,
    )


def _with_issuer(snapshot: Snapshot, fleet: Fleet, cluster: Cluster) -> Snapshot:
    settings, found = fleet.spec.libvirt.certificates.cert_manager, None
    if not settings or cluster.get(f"/apis/{API_VERSION}") is None:
        return snapshot
    if (issuer := settings.issuer) and API_VERSION.startswith(f"{issuer.group}/"):
        scope = f"/namespaces/{fleet.namespace}" if issuer.kind == "Issuer" else ""
        found = cluster.get(f"/apis/{API_VERSION}{scope}/{issuer.kind.lower()}s/{issuer.name}")
    ready = None if found is None else is_ready(found)
    return replace(snapshot, has_cert_manager=True, issuer_is_ready=ready)


def read_back(
    nova: Nova, hosts: Collection[str], aggregates: Collection[str], traits: Iterable[str]
) -> Snapshot:
    """What Nova and Placement hold of these hosts, aggregates and traits."""
    live = [found for found in nova.aggregates() if found.name in aggregates]
    return Snapshot(
        has_cloud=True,
        aggregates=live,
        providers=nova.providers(hosts),
        providers_by_aggregate={a.name: nova.providers_in(a) for a in live if a.members},
        providers_by_trait={trait: nova.providers_with(trait) for trait in traits},
    )
