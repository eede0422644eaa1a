"""The Plan that a stack's resources amount to. Each nova-compute DaemonSet is a pool."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from novapool.fleet import Fleet, Location
from novapool.fleet.document import Document, KeyPath
from novapool.fleet.features import FEATURES
from novapool.fleet.fleet import Sources
from novapool.fleet.schema import DEFAULT_POOL, FleetFile, Pool, Zones
from novapool.plan import Plan, build_plan
from novapool.readback.stack import Stack

_ZONE_LABEL = "availability_zone"
# What the pack takes from the fleet file, as nova.conf tells none or only part of it.
_NOT_IN_NOVA_CONF = ("earlier", "cell", "volumes", *FEATURES)


@dataclass(frozen=True)
class _Origins(Sources):
    """Locates a pool at its DaemonSet's URN, and all else at the stack."""

    urns: Mapping[str, str] = field(default_factory=dict)

    def locate(self, path: KeyPath) -> Location:
        in_pool = len(path) > 1 and path[0] == "pools"
        return Location(self.urns.get(str(path[1]), "") if in_pool else "")


def rebuild_plan(stack: Stack) -> Plan:
    """It holds the hosts with facts that a readable nova-compute selects. The rules `facts`,
    `unreadable` and `not-judged` report all others."""
    known = stack.facts.plan.fleet
    pools, guests, urns = {}, {}, {}
    labels = defaultdict[str, dict[str, str]](dict)
    for workload, conf in stack.computes.items():
        hosts = stack.nodes.selected_by(workload.pod)
        if conf.settings is None or conf.guest is None or hosts is None:
            continue
        source = stack.pool_of(workload)
        name = source.name if source and source.name != DEFAULT_POOL else workload.resource.name
        while name in pools or name == DEFAULT_POOL:
            name += "'"
        match = {f"pool/{name}": ""}
        stated: dict[str, Any] = dict(conf.settings)
        if source:
            stated |= {key: getattr(source.settings, key) for key in _NOT_IN_NOVA_CONF}
        pools[name] = Pool.model_construct(**stated, match=match)
        models = (known.catalogues.canonical_model(each) or each for each in conf.guest.models)
        guests[name] = dataclasses.replace(conf.guest, models=tuple(dict.fromkeys(models)))
        urns[name] = workload.resource.urn
        for host in hosts:
            if host in known.hosts:
                labels[host] |= match

    for host, zone in stack.zone_of.items():
        if host in labels:
            labels[host][_ZONE_LABEL] = zone
    spec = FleetFile.model_construct(
        version=1,
        name=known.name,
        openstack_release=known.spec.openstack_release,
        pools=pools,
        libvirt=known.spec.libvirt,
        manage_pods=known.spec.manage_pods,
        zones=Zones(by="label", label=_ZONE_LABEL) if stack.zones else Zones(by="none", label=None),
        hosts={h: known.hosts[h].model_copy(update={"labels": own}) for h, own in labels.items()},
    )
    cpus = {host: cpu for host, cpu in known.cpus.items() if host in labels}
    plan = build_plan(Fleet(spec, cpus, known.catalogues, _Origins(Document("", {}), urns=urns)))
    # nova.conf can say what a fleet file cannot, such as models beside host-model.
    exact = {n: dataclasses.replace(pool, guest=guests[n]) for n, pool in plan.pools.items()}
    return dataclasses.replace(plan, pools=exact)
