"""A stack's resources together with the host facts, and the Plan that they amount to."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from novapool.base.data import grouped
from novapool.fleet import Fleet, FleetError, Location, fleet_from_data, load_fleet
from novapool.fleet.document import Document, KeyPath
from novapool.fleet.features import FEATURES
from novapool.fleet.fleet import Sources
from novapool.fleet.load import read_fleet
from novapool.fleet.releases import RELEASES
from novapool.fleet.schema import DEFAULT_POOL, FleetFile, Pool, Zones
from novapool.plan import Plan, PoolPlan, build_plan
from novapool.readback.nova_conf import NovaConf, nova_conf_of
from novapool.readback.objects import (
    AGGREGATE,
    NOVA_COMPUTE,
    POD_PATHS,
    FoundWorkload,
    Resource,
    Stores,
    dig,
    holds_unknown,
    listed,
    mapping,
)
from novapool.render import render_node
from novapool.render.labels import FLEET_LABEL, POOL_OBJECT_LABEL, pool_label
from novapool.render.roster import entries_in, is_roster, node_metadata

_NO_HOSTS = {"version": 1, "openstack_release": RELEASES[-1].name, "hosts": {}}

_NODE_NAME = "metadata.name"

_ZONE_LABEL = "availability_zone"
# What the pack takes from the fleet file, as nova.conf tells none or only part of it.
_NOT_IN_NOVA_CONF = ("arch", "earlier", "cell", "volumes", *FEATURES)


class Facts(NamedTuple):
    plan: Plan
    """The file's own plan. It says what is intended, and the resources say what is deployed."""
    from_fleet_file: bool = False
    problems: tuple[str, ...] = ()
    """Why there are no facts."""


def no_facts(*problems: str) -> Facts:
    return Facts(build_plan(fleet_from_data(_NO_HOSTS)), problems=problems)


def load_facts(settings: Mapping[str, Any], root: Path) -> Facts:
    """Reads the `facts` policy's settings, whose `file` is relative to `root`. It never raises."""
    if not settings.get("file"):
        return no_facts("the pack's configuration names no `file` of host facts")
    path = root / settings["file"]
    given = {key: settings[key] for key in ("openstack_release", "waivers") if key in settings}
    try:
        data = read_fleet(path).data
        if not (isinstance(data, dict) and isinstance(data.get("version"), str)):
            return Facts(build_plan(fleet_from_data(_NO_HOSTS | given | {"hosts": str(path)})))
        fleet, extra = load_fleet(path), fleet_from_data(_NO_HOSTS | given).spec
    except FleetError as error:
        problems = (str(problem).replace("<fleet>", "settings") for problem in error.problems)
        return no_facts(*problems)
    update: dict[str, Any] = {"waivers": fleet.spec.waivers + extra.waivers}
    if "openstack_release" in given:
        update["openstack_release"] = extra.openstack_release
    fleet = dataclasses.replace(fleet, spec=fleet.spec.model_copy(update=update))
    return Facts(build_plan(fleet), from_fleet_file=True)


class _Requirement(NamedTuple):
    key: str
    operator: str
    values: Sequence[str]

    def holds(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        try:
            above = int(value or "") - int(self.values[0])
        except (ValueError, IndexError):
            return False
        return above > 0 if self.operator == "Gt" else above < 0


class Nodes:
    def __init__(self, facts: Facts, resources: Sequence[Resource]) -> None:
        plan = facts.plan
        self.labels: dict[str, dict[str, str]] = {}
        """By host, or by Node for one that the facts lack."""
        self.unreadable: list[Resource] = []
        self._own_keys: set[str] = set()

        patched: dict[str, dict[str, str]] = {}
        for resource in (resource for resource in resources if resource.kind == "Node"):
            name, labels = resource.get("metadata", "name"), resource.get("metadata", "labels")
            if holds_unknown([name, labels]):
                self.unreadable.append(resource)
            else:
                patched.setdefault(resource.name, {}).update(mapping(labels))
                self._own_keys.update(mapping(labels))
        for resource in (resource for resource in resources if resource.kind == "ConfigMap"):
            marks, data = mapping(resource.get("metadata", "labels")), resource.get("data")
            roster = {"metadata": {"labels": marks}, "data": data}
            if is_roster(roster) and holds_unknown(data):
                self.unreadable.append(resource)
                continue
            for node, entry in entries_in([roster]).items():
                asked = node_metadata(marks[FLEET_LABEL], entry)["labels"]
                patched.setdefault(node, {}).update(asked)
                self._own_keys.update(asked)
        if facts.from_fleet_file:
            self._own_keys |= {FLEET_LABEL, pool_label(plan.fleet.name)}

        for name, host in plan.hosts.items():
            labels = patched.pop(host.node, None)
            if labels is None and facts.from_fleet_file:
                # The stack holds no list of this host's pool.
                labels = render_node(plan, host)["metadata"]["labels"]
            arch = "arm64" if (host.arch or plan.pools[host.pool].arch) == "aarch64" else "amd64"
            self.labels[name] = _built_in(host.node, arch) | host.facts.labels | (labels or {})
        for node, labels in patched.items():
            self.labels.setdefault(node, _built_in(node, "amd64") | labels)

    def selected_by(self, pod: Any) -> tuple[str, ...] | None:
        """The hosts that the pod may run on, whatever their taints; None if that is unknown."""
        if (terms := _terms(pod)) is None:
            return None
        found: set[str] = set()
        for term in terms:
            hosts: Iterable[str] = self.labels
            for requirement in term:
                hosts = [host for host in hosts if requirement.holds(self.labels[host])]
            found.update(hosts)
        return tuple(sorted(found))

    def labels_all_of(self, pod: Any) -> bool:
        """Whether the pod needs a label that the stack sets, and so runs on no unlisted Node."""
        return all(
            any(key in self._own_keys and operator in ("In", "Exists") for key, operator, _ in term)
            for term in _terms(pod) or ()
        )


def _built_in(node: str, arch: str) -> dict[str, str]:
    known = {"hostname": node, "os": "linux", "arch": arch}
    return {_NODE_NAME: node} | {f"kubernetes.io/{key}": value for key, value in known.items()}


def _terms(pod: Any) -> list[list[_Requirement]] | None:
    """Alternatives, each a list of requirements that must all hold."""
    selector, name = dig(pod, "nodeSelector"), dig(pod, "nodeName")
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    terms = dig(pod, "affinity", "nodeAffinity", required, "nodeSelectorTerms")
    if holds_unknown([selector, name, terms]):
        return None
    wanted = mapping(selector) | ({_NODE_NAME: name} if name else {})
    always = [_Requirement(key, "In", (value,)) for key, value in wanted.items()]
    if not terms:
        return [always]
    alternatives = (
        [
            _Requirement(dig(test, "key"), dig(test, "operator"), listed(dig(test, "values")))
            for field in ("matchExpressions", "matchFields")
            for test in listed(dig(term, field))
        ]
        for term in listed(terms)
    )
    return [always + term for term in alternatives if term]


@dataclass(frozen=True, eq=False)
class Stack:
    resources: Sequence[Resource]
    facts: Facts
    complete: bool = True
    """False for one resource that is judged before it is applied, when no host is known."""

    @cached_property
    def stores(self) -> Stores:
        stores = self.of_kind("ConfigMap", "Secret")
        return grouped(((store.kind, store.name), store) for store in stores)

    @cached_property
    def workloads(self) -> list[FoundWorkload]:
        return [FoundWorkload(resource, self.stores) for resource in self.of_kind(*POD_PATHS)]

    @cached_property
    def nodes(self) -> Nodes:
        return Nodes(self.facts, self.resources)

    @cached_property
    def computes(self) -> dict[FoundWorkload, NovaConf]:
        """The nova-compute DaemonSets. One resource alone shows none of their configuration."""
        release = self.facts.plan.fleet.release
        return {
            workload: nova_conf_of(workload, release) for workload in self.daemon_sets(NOVA_COMPUTE)
        }

    @cached_property
    def aggregates(self) -> dict[Resource, list[str]]:
        """Each aggregate's members, by their names in the facts where they have one."""
        names = {host.service: host.name for host in self.facts.plan.hosts.values()}
        return {
            resource: [names.get(h, h) for h in listed(resource.get("hosts")) if isinstance(h, str)]
            for resource in self.resources
            if resource.type == AGGREGATE
        }

    @cached_property
    def zones(self) -> dict[str, set[str]]:
        """The members of each availability zone."""
        found = defaultdict[str, set[str]](set)
        for aggregate, members in self.aggregates.items():
            zone = aggregate.get("zone") or aggregate.get("metadata", "availability_zone")
            if zone and isinstance(zone, str):
                found[zone].update(members)
        return dict(sorted(found.items()))

    @cached_property
    def awaited_zones(self) -> dict[str, str]:
        """Hosts in none of the zones, whose fleet file puts them in one. A host joins it only
        after it has registered with Nova, so a first preview shows no members."""
        placed = set().union(*self.zones.values())
        return {
            name: host.zone
            for name, host in self.facts.plan.hosts.items()
            if name not in placed and host.zone and host.zone in self.zones
        }

    @cached_property
    def zone_of(self) -> dict[str, str]:
        """The zone that each host is in, or will join."""
        placed = {host: zone for zone, members in self.zones.items() for host in members}
        return placed | self.awaited_zones

    def is_managed(self, host: str) -> bool:
        """False for a host that the fleet file leaves out of `manage_pods`."""
        planned = self.facts.plan.hosts.get(host)
        return planned is None or planned.managed

    def pool_of(self, workload: FoundWorkload) -> PoolPlan | None:
        """The fleet file's pool that a DaemonSet was made for."""
        deployed_as = workload.resource.get("metadata", "labels", POOL_OBJECT_LABEL)
        pools = self.facts.plan.pools.values()
        return next((pool for pool in pools if pool.id == deployed_as), None)

    def of_kind(self, *kinds: str) -> list[Resource]:
        return [resource for resource in self.resources if resource.kind in kinds]

    def daemon_sets(self, role: str) -> list[FoundWorkload]:
        return [
            workload
            for workload in self.workloads
            if role in workload.roles
            and workload.resource.kind == "DaemonSet"
            and not workload.resource.is_patch
        ]

    def hosts_of(self, workload: FoundWorkload) -> tuple[str, ...]:
        """Where it runs; every host, if its selector is unknown."""
        return self._placement[workload] if self.complete else ()

    def hosts_using(self, store: Resource) -> set[str]:
        """Where a ConfigMap or Secret is mounted; every host, if no pod is seen to mount it."""
        if not self.complete:
            return set()
        users = [w for w in self.workloads if any(file.source is store for file in w.files)]
        return {host for user in users for host in self.hosts_of(user)} or set(self.nodes.labels)

    @cached_property
    def _placement(self) -> dict[FoundWorkload, tuple[str, ...]]:
        selected = ((found, self.nodes.selected_by(found.pod)) for found in self.workloads)
        everywhere = tuple(sorted(self.nodes.labels))
        return {found: everywhere if hosts is None else hosts for found, hosts in selected}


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
        models = (known.catalogues.canonical_model(model) or model for model in conf.guest.models)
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
        zones=Zones(by="label", label=_ZONE_LABEL) if stack.zones else Zones(),
        hosts={h: known.hosts[h].model_copy(update={"labels": own}) for h, own in labels.items()},
    )
    cpus = {host: cpu for host, cpu in known.cpus.items() if host in labels}
    plan = build_plan(Fleet(spec, cpus, known.catalogues, _Origins(Document("", {}), urns=urns)))
    # nova.conf can say what a fleet file cannot, such as models beside host-model.
    exact = {n: dataclasses.replace(pool, guest=guests[n]) for n, pool in plan.pools.items()}
    return dataclasses.replace(plan, pools=exact)
