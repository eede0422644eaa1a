"""Reads what `pulumi up` has to know, before it registers a resource and after the last."""

import datetime
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from novapool.cloud.cluster import FEW_NODES, Cluster, foreign_pods
from novapool.cloud.libvirt_pods import LibvirtShell, Limits
from novapool.cloud.nova import Nova
from novapool.cloud.record import read_owners, read_record
from novapool.fleet import Fleet
from novapool.fleet.images import libvirt_image
from novapool.impact.deployed import Deployed
from novapool.node.enrol import JOINING
from novapool.plan import Plan
from novapool.render import labels
from novapool.render.authority import API_VERSION
from novapool.rules.gate import Gate
from novapool.schedule.update import Update, is_aggregates_only
from novapool.snapshot import RESTARTING, LiveNode, Snapshot, deployed_on
from novapool.snapshot.domains import SCRIPT, parse
from novapool.snapshot.pods import image_of, is_ready
from novapool.snapshot.record import Identity


def read_update(
    plan: Plan,
    wanted: Deployed,
    connect: Callable[[], Cluster] | None,
    nova: Nova | None,
    packed: str,
    today: datetime.date,
) -> Gate:
    """The lists come first. What costs a request for each host is read only where it matters."""
    gate, cluster = Gate(Update(plan, Snapshot(), wanted), packed, today), None

    def learn(**parts: object) -> Update:
        snapshot = replace(gate.update.snapshot, **parts)  # type: ignore[arg-type]
        gate.update = Update(plan, snapshot, wanted)
        return gate.update

    # The long lists are read at once, while this thread compares the plans.
    with ThreadPoolExecutor(2) as pool:
        listing = pool.submit(_cloud_lists, plan, nova) if nova else None
        if connect and (
            plan.fleet.manages_pods
            or not (listing and is_aggregates_only(plan, listing.result().aggregates))
        ):
            cluster = connect()
            nodes = pool.submit(cluster.nodes)
            update = learn(**_lists(plan, cluster))
            gate.look_ahead()
            learn(**_members(update, cluster, nodes.result()))
            learn(**_pods(gate.update, cluster), **_issuer(plan.fleet, cluster))
        concerned = gate.concerned
    # The servers come last, so that little can change between that answer and the guard.
    if nova and listing:
        cloud = listing.result()
        update = learn(
            has_cloud=True,
            site=gate.update.snapshot.site._replace(cloud=cloud.site.cloud),
            aggregates=cloud.aggregates,
            cloud_owners=cloud.cloud_owners,
        )
        asked = update.occupied | {
            plan.hosts[name].service for name in (*concerned, *gate.forgetting)
        }
        services = nova.compute_services() if asked - cloud.services.keys() else cloud.services
        # Of a cell that is down, Nova gives the services without an id, and none of the servers.
        answering = {host for host, service in services.items() if service.id}
        computes = {host.service for host in plan.hosts.values() if host.runs_compute}
        busy = nova.occupied(asked & answering) | (services.keys() - answering)
        learn(
            services=services,
            providers=nova.providers((computes & answering) - update.registered),
            empty=asked - busy,
        )
    if cluster and gate.forgetting:
        learn(**_guests(gate.update, cluster, gate.forgetting))
    if cluster and concerned:
        started = learn(compute_started=_started(gate.update, cluster, concerned)).snapshot

        def is_untouched(host: str, since: str) -> bool:
            name = plan.hosts[host].service
            if "" < started.compute_started.get(host, "") < since:
                return True
            return bool(nova and name in answering and not nova.acted_since(name, since))

        questions = list({(host, since) for (_, host), since in gate.reverts().items()})
        with ThreadPoolExecutor(8) as pool:
            answers = zip(questions, pool.map(lambda q: is_untouched(*q), questions), strict=True)
            learn(untouched={question for question, answer in answers if answer})
    return gate


def _cloud_lists(plan: Plan, nova: Nova) -> Snapshot:
    return Snapshot(
        services=nova.compute_services(),
        site=Identity(cloud=nova.identity()),
        aggregates=nova.aggregates(),
        cloud_owners=read_owners(nova, plan.fleet.name),
    )


def _lists(plan: Plan, cluster: Cluster) -> Mapping[str, object]:
    fleet = plan.fleet
    sets = cluster.daemon_sets(fleet.name)
    # The fleet file may name another namespace than the one that is deployed.
    namespace = sets[0]["metadata"]["namespace"] if sets else fleet.namespace
    found = cluster.get(f"/api/v1/namespaces/{fleet.namespace}")
    return {
        "has_cluster": True,
        "site": Identity(cluster=cluster.identity()),
        "daemon_sets": sets,
        "revisions": list(cluster.revisions(namespace, {labels.FLEET_LABEL: fleet.name})),
        "rosters": cluster.rosters(fleet.name, namespace),
        "record": read_record(cluster, fleet.name, namespace),
        "namespace_labels": found["metadata"].get("labels", {}) if found else None,
    }


def _members(
    update: Update, cluster: Cluster, nodes: Mapping[str, LiveNode]
) -> Mapping[str, object]:
    plan, fleet = update.plan, update.plan.fleet.name
    ours = (nodes[host.node] for host in plan.hosts.values() if host.node in nodes)
    others = {labels.member_of(node.labels)[0] for node in ours} - {fleet, ""}
    return {
        "nodes": nodes,
        "deployed": deployed_on(plan, nodes.values(), update.snapshot.daemon_sets),
        "live_fleets": [other for other in others if cluster.daemon_sets(other)],
    }


def _pods(update: Update, cluster: Cluster) -> Mapping[str, object]:
    fleet, images = update.plan.fleet, []
    named = (libvirt_image(fleet, arch) for arch in update.plan.architectures)
    if update.newcomers and not all("@" in image for image in named):
        ours = {labels.FLEET_LABEL: fleet.name, labels.COMPONENT_LABEL: labels.LIBVIRT}
        images = list(map(image_of, cluster.pods(fleet.namespace, ours)))
    others = [(pod.node, pod.owner) for pod in foreign_pods(cluster, update.newcomers)]
    return {"libvirt_images": images, "foreign_pods": others}


def _issuer(fleet: Fleet, cluster: Cluster) -> Mapping[str, object]:
    settings, found = fleet.spec.libvirt.certificates.cert_manager, None
    if not settings or cluster.get(f"/apis/{API_VERSION}") is None:
        return {}
    if (issuer := settings.issuer) and API_VERSION.startswith(f"{issuer.group}/"):
        scope = f"/namespaces/{fleet.namespace}" if issuer.kind == "Issuer" else ""
        found = cluster.get(f"/apis/{API_VERSION}{scope}/{issuer.kind.lower()}s/{issuer.name}")
    return {"has_cert_manager": True, "issuer_is_ready": None if found is None else is_ready(found)}


def _guests(update: Update, cluster: Cluster, hosts: Collection[str]) -> Mapping[str, object]:
    snapshot, planned = update.snapshot, (update.plan.hosts[name] for name in hosts)
    names = {host.node: host.name for host in planned if host.service not in snapshot.empty}
    nodes = {node: snapshot.nodes[node] for node in names if node in snapshot.nodes}
    shell = LibvirtShell.find(cluster, update.plan.fleet, nodes, Limits())
    domains, unread = shell.read_all(nodes, SCRIPT, parse)
    return {
        "domains": {names[node]: found for node, found in domains.items()},
        "unread": {names[node]: why for node, why in unread.items()},
    }


def _started(update: Update, cluster: Cluster, hosts: Collection[str]) -> dict[str, str]:
    fleet, found = update.plan.fleet, {}
    by_node = {update.plan.hosts[name].node: update.plan.hosts[name] for name in hosts}
    ours = {labels.FLEET_LABEL: fleet.name, labels.COMPONENT_LABEL: labels.NOVA_COMPUTE}
    each = [{"fieldSelector": f"spec.nodeName={node}"} for node in by_node]
    for query in each if len(each) <= FEW_NODES else [{}]:
        for pod in cluster.pods(fleet.namespace, ours, **query):
            if host := by_node.get(pod["spec"].get("nodeName")):
                service = update.snapshot.services.get(host.service)
                # A host is enabled again only once its new pod has been ready.
                if is_ready(pod) or not (service and service.mark in (RESTARTING, JOINING)):
                    found[host.name] = pod["metadata"]["creationTimestamp"]
    return found


def read_back(nova: Nova, hosts: Collection[str], aggregates: Collection[str]) -> Snapshot:
    """What Nova and Placement hold of these hosts and aggregates."""
    live = [found for found in nova.aggregates() if found.name in aggregates]
    return Snapshot(
        has_cloud=True,
        aggregates=live,
        flavors=nova.flavors(),
        providers=nova.providers(hosts),
        providers_by_aggregate={a.name: nova.providers_in(a) for a in live if a.members},
    )
