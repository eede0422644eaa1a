"""The fleet as it is deployed.

The fleet file can be ahead of it, as after a change that the guard refused. So hosts, pools, zones
and storage come from the cluster and from Nova, and CPUs and versions from libvirt.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property

from novapool.base.data import grouped
from novapool.cloud.cluster import Cluster
from novapool.cloud.connections import CloudError
from novapool.cloud.libvirt_pods import Answers, LibvirtShell, Limits, Progress, T
from novapool.cloud.neutron import read_agents
from novapool.cloud.nova import Nova
from novapool.cpu import HostCpu
from novapool.fleet.schema import DEFAULT_POOL
from novapool.impact.deployed import DeployedHost
from novapool.plan import Plan
from novapool.render import labels
from novapool.render.roster import Entry
from novapool.rules.status import Status
from novapool.snapshot import LiveHost, LiveNode, Server, Snapshot, deployed_on, profile_of
from novapool.snapshot.agents import NetworkAgents
from novapool.snapshot.domains import SCRIPT, Domain, parse
from novapool.snapshot.occupancy import Occupancy
from novapool.snapshot.pods import DaemonPod, Json, daemon_pods
from novapool.snapshot.readings import (
    CERTIFICATE_SCRIPT,
    HOST_SCRIPT,
    Reading,
    certificate_end,
    from_libvirt,
    from_nova,
)
from novapool.snapshot.survey import occupancy_of, running_as, without_domain

# Neutron itself takes longer than this to find an agent dead.
_AGENTS_SECONDS = 30


@dataclass
class Site:
    plan: Plan
    cluster: Cluster
    nova: Nova
    limits: Limits | None
    """None where nothing may be run in the pods. The fleet's files then stand in for libvirt."""
    progress: Progress = lambda done, total: None
    rosters: Mapping[str, Entry] | None = None
    """Instead of the cluster's lists of hosts, of which a removed pool's may still be there."""
    known_hosts: Mapping[str, LiveHost] = field(default_factory=dict)
    """As they were at the last look at all of them."""
    _known: tuple[list[Json], Mapping[str, Entry]] | None = None
    _readings: dict[tuple[object, ...], Reading] = field(default_factory=dict)
    _agents: tuple[float, NetworkAgents] | None = None

    def hosts(self, node: str | None = None) -> dict[str, LiveHost]:
        """All hosts that have a Node or have died without one; or the one on this Node."""
        sets, listed = self._layout(fresh=node is None)
        found = [self.cluster.node(node)] if node else self.cluster.nodes().values()
        nodes = {item.name: item for item in found if item}
        deployed = deployed_on(self.plan, nodes.values(), sets)
        query = {"fieldSelector": f"spec.nodeName={node}"} if node else {}
        pods: dict[str, dict[str, DaemonPod]] = defaultdict(dict)
        for daemon_set in sets:
            wanted = daemon_set["spec"]["template"]["spec"]["nodeSelector"].items()
            if on := [name for name in deployed.hosts if wanted <= nodes[name].labels.items()]:
                for name, pod in self.cluster.daemon_pods(daemon_set, on, **query).items():
                    pods[name][daemon_set["metadata"]["labels"][labels.COMPONENT_LABEL]] = pod
        moving_to = {}
        for name, entry, wanted in self._moves(deployed.hosts, sets, listed):
            moving_to[name], now = entry, pods[name].get(labels.NOVA_COMPUTE, wanted)
            pods[name][labels.NOVA_COMPUTE] = replace(
                now, daemon_set=wanted.daemon_set, newest=wanted.newest, outdated=True, paced=True
            )

        # Something else may run the pods of the fleet's other hosts, which still exchange guests.
        members = {
            host.node: DeployedHost(host.name, host.service, None)
            for host in self.plan.hosts.values()
            if host.node in nodes and labels.FLEET_LABEL not in nodes[host.node].labels
        } | dict(deployed.hosts)
        only = members[node].service if node and node in members else None
        services = self.nova.compute_services(only)
        for lost in (h for h in self.plan.hosts.values() if h.node not in nodes):
            if node in (None, lost.node) and (its := services.get(lost.service)) and not its.up:
                nodes[lost.node] = LiveNode(lost.node, False, {}, {}, exists=False)
                ran = listed[lost.node].pool if lost.node in listed else None
                members[lost.node] = DeployedHost(lost.name, lost.service, ran)
        pools = {pool.id: name for name, pool in self.plan.pools.items()}
        if not pools:
            raise CloudError("the fleet file describes no pool; give the one that is deployed")
        fallback, hosts = pools.get(DEFAULT_POOL, min(self.plan.pools)), {}
        for name, host in members.items():
            planned, runs = self.plan.hosts.get(host.name), deployed.daemon_sets.get(host.pool)
            hosts[host.name] = LiveHost(
                host.name,
                nodes[name],
                host.service,
                services.get(host.service),
                pools.get(host.pool or "", planned.pool if planned else fallback),
                runs.storage if runs else None,
                dict(sorted(pods[name].items())),
                bool(planned and planned.facts.maintenance),
                moving_to.get(name),
            )
        hosts = dict(sorted(hosts.items()))
        self.known_hosts = self.known_hosts if node else hosts
        return hosts

    def survey(self, sources: Collection[str], *, always_room: bool = False) -> Snapshot:
        """These hosts' servers and guests, and the room in their zones.

        A single host on which no server runs is read alone, as each is once it has been emptied.
        """
        if len(sources) == 1 and not always_room and (known := self.known_hosts.get(min(sources))):
            host = self.again(known)
            alone = self._guests({host.name: host}, [host])
            if not any(
                s.running or s.id in alone.domains.get(host.name, ())
                for s in alone.servers[host.name]
            ):
                return alone
        hosts = self.hosts()
        return self._with_room(self._guests(hosts, [hosts[n] for n in sources if n in hosts]))

    def occupancy(self, sources: Collection[str], *, always_room: bool = False) -> Occupancy:
        return occupancy_of(self.plan, self.survey(sources, always_room=always_room))

    def _guests(self, hosts: Mapping[str, LiveHost], sources: Collection[LiveHost]) -> Snapshot:
        alive = [host for host in sources if host.node.ready]
        servers, (domains, unread) = self.servers(sources), self.domains(alive)
        snapshot = Snapshot(
            hosts=hosts,
            servers=servers,
            resized_from=self.nova.unconfirmed(),
            has_libvirt=bool(self.limits),
            domains=domains,
            unread=unread,
        )
        # A server may have come or gone between Nova's list and libvirt's.
        differing = [
            hosts[name]
            for name, running in domains.items()
            if without_domain(snapshot, name) or running.keys() - {s.id for s in servers[name]}
        ]
        in_flight: set[str] = set()
        for host in differing:
            in_flight.update(*self.nova.migrating(host.service_name).values())
            domains.update(self.domains([host])[0])
            in_flight.update(*self.nova.migrating(host.service_name).values())
            servers.update(self.servers([host]))
        return replace(snapshot, in_flight=in_flight)

    def _with_room(self, snapshot: Snapshot) -> Snapshot:
        zones = {snapshot.hosts[name].zone for name in snapshot.servers}
        near = [host for host in snapshot.hosts.values() if host.zone in zones]
        services = {host.service_name for host in near}
        rooms = self.nova.rooms([id for id, host in self._providers.items() if host in services])
        groups = list(self.nova.server_groups())
        return replace(
            self._with_readings(snapshot, near),
            rooms={self._providers[provider]: room for provider, room in rooms.items()},
            aggregates=self.nova.aggregates(),
            groups={key: group for key, group, _ in groups},
            group_members={key: members for key, _, members in groups},
        )

    def _with_readings(self, snapshot: Snapshot, hosts: Collection[LiveHost]) -> Snapshot:
        readings, unread = self.readings([host for host in hosts if host.node.ready])
        unread = {**snapshot.unread, **unread}
        return replace(snapshot, readings=readings, unread=unread, agents=self.agents())

    def status(self, lock_holder: str | None, chosen: Collection[str] | None = None) -> Status:
        """Of these hosts, or of all. It does without the room if Placement does not answer."""
        hosts = self.hosts()
        shown = [host for host in hosts.values() if chosen is None or host.name in chosen]
        snapshot, room_unread = self._guests(hosts, shown), None
        try:
            snapshot = self._with_room(snapshot)
        except CloudError as error:
            snapshot, room_unread = self._with_readings(snapshot, shown), str(error)
        ours = [h for h in shown if h.libvirt and h.node.ready and h.name not in snapshot.unread]
        snapshot = replace(
            snapshot,
            lock_holder=lock_holder,
            migrating=set(self.nova.migrating()),
            certificates=self._read(ours, CERTIFICATE_SCRIPT, certificate_end)[0],
        )
        return Status(self.plan, snapshot, chosen, room_unread)

    def again(self, host: LiveHost) -> LiveHost:
        if found := self.hosts(host.node.name).get(host.name):
            return found
        raise CloudError(f"{host.name} has left the fleet")

    def servers(self, hosts: Collection[LiveHost]) -> dict[str, list[Server]]:
        def on(host: LiveHost) -> list[Server]:
            return self.nova.servers_on(host.service_name) if host.service else []

        with ThreadPoolExecutor(8) as pool:
            return dict(zip((host.name for host in hosts), pool.map(on, hosts), strict=True))

    def agents(self) -> NetworkAgents:
        """One answer serves all the hosts that are planned for at a time."""
        if self._agents is None or time.monotonic() > self._agents[0]:
            agents = read_agents(self.nova.neutron)
            self._agents = time.monotonic() + _AGENTS_SECONDS, agents
        return self._agents[1]

    def readings(self, hosts: Collection[LiveHost]) -> Answers[Reading]:
        """The hosts as their libvirts describe them now."""
        # What a host offers changes with its libvirt, or with a reboot.
        keys = {
            h.name: (h.node.name, h.node.kernel, h.node.boot_id, h.libvirt and h.libvirt.container)
            for h in hosts
        }
        unread = [host for host in hosts if keys[host.name] not in self._readings]
        answers, failures = self._read(unread, HOST_SCRIPT, from_libvirt)
        self._readings |= {keys[name]: reading for name, reading in answers.items()}
        known = {name: self._readings[key] for name, key in keys.items() if key in self._readings}
        return known, failures

    def cpu(self, host: LiveHost) -> HostCpu:
        """Read afresh, from libvirt or else from Nova. Raises CloudError."""
        if self.limits:
            self._readings = {k: v for k, v in self._readings.items() if k[0] != host.node.name}
            answers, failures = self.readings([host])
            reading, why = answers.get(host.name), failures.get(host.name)
        else:
            ids = [id for id, name in self._providers.items() if name == host.service_name]
            reading = from_nova(self.nova.hypervisor(ids[0])) if ids else None
            why = "Nova describes none"
        cpu = reading and profile_of(self.plan, host.name, running_as(host), reading).kind.cpu
        if not cpu:
            raise CloudError(f"the CPU of {host.name} cannot be read: {why}")
        return cpu

    def domains(self, hosts: Collection[LiveHost]) -> Answers[dict[str, Domain]]:
        """Each host's running guests."""
        return self._read(hosts, SCRIPT, parse)

    def _read(
        self, hosts: Collection[LiveHost], script: str, parse: Callable[[str], T]
    ) -> Answers[T]:
        if not (hosts and self.limits):
            return {}, {}
        nodes = {host.node.name: host.node for host in hosts}
        shell = LibvirtShell.find(self.cluster, self.plan.fleet, nodes, self.limits)
        answers, failures = shell.read_all(nodes, script, parse, self.progress)
        return (
            {h.name: answers[h.node.name] for h in hosts if h.node.name in answers},
            {h.name: failures[h.node.name] for h in hosts if h.node.name in failures},
        )

    @cached_property
    def _providers(self) -> dict[str, str]:
        return self.nova.provider_hosts()

    def _layout(self, fresh: bool) -> tuple[list[Json], Mapping[str, Entry]]:
        """The DaemonSets and the lists of hosts. The many looks at single hosts share an answer."""
        fleet = self.plan.fleet
        if fresh or self._known is None:
            sets = self.cluster.observed_daemon_sets(fleet.name, fleet.namespace)
            if fleet.manages_pods and not sets:
                raise CloudError(
                    f"the fleet {fleet.name!r} is not deployed in the namespace {fleet.namespace} "
                    "of this cluster; check the kubeconfig, or run `pulumi up`"
                )
            listed = self.rosters or self.cluster.rosters(fleet.name, fleet.namespace)
            self._known = sets, listed
        return self._known

    def _moves(
        self, hosts: Mapping[str, DeployedHost], sets: list[Json], listed: Mapping[str, Entry]
    ) -> Iterator[tuple[str, Entry, DaemonPod]]:
        """Each Node that another pool lists than the one that it runs, with that pool's pod."""
        moving = (
            (listed[node].pool, node)
            for node, host in hosts.items()
            if node in listed and host.pool not in (None, listed[node].pool)
        )
        pools = {found["metadata"]["labels"].get(labels.POOL_OBJECT_LABEL): found for found in sets}
        for pool, nodes in grouped(moving).items():
            if pool and pool in pools:
                about = pools[pool]["metadata"]["namespace"], pools[pool]["metadata"]["labels"]
                wanted = daemon_pods(pools[pool], self.cluster.revisions(*about), (), nodes)
                yield from ((node, listed[node], wanted[node]) for node in nodes)


def named(hosts: Mapping[str, LiveHost], names: Collection[str]) -> list[str]:
    """The hosts that have these names, in the fleet, in Kubernetes or in Nova."""
    known = {alias: h.name for h in hosts.values() for alias in (h.node.name, h.service_name)}
    known |= {name: name for name in hosts}
    if unknown := [name for name in names if name not in known]:
        raise CloudError(f"no host of this fleet that has a Node is called {', '.join(unknown)}")
    return [known[name] for name in names]
