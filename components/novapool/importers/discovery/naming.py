"""Which Node is which host, and what Nova calls it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from novapool.cloud.cluster import LiveNode
from novapool.fleet import Fleet
from novapool.render.labels import FLEET_LABEL, HOST_ANNOTATION


def new_hosts(fleet: Fleet, nodes: Mapping[str, LiveNode]) -> tuple[dict[str, str], dict[str, str]]:
    """The Nodes of the hosts to add, by the hosts' names, and why other selected Nodes stay out."""
    wanted = fleet.spec.discovery.selector
    known = {fleet.node_name(name) for name in fleet.hosts}
    added: dict[str, str] = {}
    refused = {}
    for node in sorted(nodes.keys() - known) if wanted else ():
        labels = nodes[node].labels
        if not wanted.items() <= labels.items():
            continue
        name = nodes[node].annotations.get(HOST_ANNOTATION, node)
        if (owner := labels.get(FLEET_LABEL, fleet.name)) != fleet.name:
            refused[node] = f"they belong to the fleet {owner!r}"
        elif name in fleet.hosts or name in added:
            refused[node] = "a host of that name is on another Node"
        else:
            added[name] = node
    return added, refused


def service_names(
    hosts: Mapping[str, str], services: Collection[str], hypervisors: Mapping[str, str]
) -> dict[str, str]:
    """For these hosts (with their Nodes), the one of `services` that can only be theirs.

    `hypervisors` gives the service of each hypervisor's name. Two full names in different domains
    are two machines, and a short name that several could bear is nobody's.
    """
    aliases: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for alias, service in (*((each, each) for each in services), *hypervisors.items()):
        if service in services:
            aliases[alias.lower().partition(".")[0]].add((alias.lower(), service))
    found = {}
    for host, node in hosts.items():
        near = [
            (name, alias, service)
            for name in {host.lower(), node}
            for alias, service in aliases.get(name.partition(".")[0], ())
        ]
        exact = {service for name, alias, service in near if name == alias}
        loose = {service for name, alias, service in near if "." not in name or "." not in alias}
        if len(candidates := exact or loose) == 1:
            found[host] = candidates.pop()
    claims = Counter(found.values())
    return {host: service for host, service in found.items() if claims[service] == 1}
