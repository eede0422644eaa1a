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
from novapool.fleet.schema import DEFAULT_POOL
from novapool.impact.deployed import DeployedHost
from novapool.plan import Plan
from novapool.render import labels
from novapool.render.roster import Entry
from novapool.rules.status import Status
from novapool.schedule.evacuation import DrainOptions, unfit
from novapool.snapshot import LiveHost, Profile, Server, Snapshot, deployed_on, profile_of
from novapool.snapshot.agents import NetworkAgents
from novapool.snapshot.domains import SCRIPT, Domain, parse
from novapool.snapshot.pods import DaemonPod, Json, daemon_pods
from novapool.snapshot.readings import HOST_SCRIPT, Reading, from_libvirt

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
    _known: tuple[list[Json], Mapping[str, Entry]] | None = None
    _readings: dict[object, Reading] = field(default_factory=dict)
    _agents: tuple[float, NetworkAgents] | None = None

    def hosts(self, node: str | None = None) -> dict[str, LiveHost]:
        """All hosts that have a Node, or the one on this Node."""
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
        return dict(sorted(hosts.items()))

    def before_drain(
        self, sources: Collection[LiveHost], hosts: Mapping[str, LiveHost], options: DrainOptions
    ) -> Snapshot:
        """All that decides how these hosts can be emptied."""
        free, servers, unconfirmed, running, unlisted = self.free_memory(), {}, {}, {}, {}
        # Host by host: a server that is deleted between Nova's list and libvirt's stops a drain.
        for done, host in enumerate(sources, 1):
            servers.update(self.servers([host]))
            answers, failures = self.domains([] if host.is_dead else [host])
            running.update(answers)
            unlisted.update(failures)
            unconfirmed[host.name] = self.nova.unconfirmed(host.service_name)
            self.progress(done, len(sources))
        occupied = [host for host in sources if servers[host.name] and not host.is_dead]
        in_reach = (h for h in hosts.values() if any(options.allows(s, h) for s in occupied))
        needed = {h.name: h for h in (*occupied, *(h for h in in_reach if not unfit(h, free)))}
        profiles, unread = self.profiles(needed.values())
        return Snapshot(
            hosts=hosts,
            servers=servers,
            unconfirmed=unconfirmed,
            free_memory=free,
            agents=self.agents() if occupied else NetworkAgents(),
            has_libvirt=bool(self.limits),
            profiles=profiles,
            domains=running,
            unread=unread | unlisted,
        )

    def status(self, lock_holder: str | None) -> Status:
        hosts = self.hosts()
        profiles, unread = self.profiles([host for host in hosts.values() if host.node.ready])
        running, unlisted = self.domains([hosts[name] for name in profiles])
        snapshot = Snapshot(
            hosts=hosts,
            lock_holder=lock_holder,
            migrating=set(self.nova.migrating()),
            agents=self.agents(),
            has_libvirt=bool(self.limits),
            profiles=profiles,
            domains=running,
            unread=unlisted | unread,
        )
        # A list of servers costs a request for each host, and here serves only to name guests.
        outline = Status(self.plan, snapshot)
        guests = (outline.older_guests, outline.older_image_guests, outline.unconfined_guests)
        holders = {guest.host for listed in guests for guest in listed}
        servers = self.servers([hosts[name] for name in holders])
        return Status(self.plan, replace(snapshot, servers=servers))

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

    def free_memory(self) -> dict[str, int]:
        """MiB, by Nova's names for the hosts that the scheduler can choose."""
        free = self.nova.free_memory()
        return {host: free.get(provider, 0) for provider, host in self._providers.items()}

    def profiles(self, hosts: Collection[LiveHost]) -> Answers[Profile]:
        """The hosts as their libvirts describe them now."""
        if not self.limits:
            return {host.name: profile_of(self.plan, host, None) for host in hosts}, {}
        # What a host offers changes with its libvirt pod, or with its kernel.
        keys = {h.name: (h.node.name, h.node.kernel, h.libvirt and h.libvirt.uid) for h in hosts}
        unread = [host for host in hosts if keys[host.name] not in self._readings]
        answers, failures = self._read(unread, HOST_SCRIPT, from_libvirt)
        self._readings |= {keys[name]: reading for name, reading in answers.items()}
        read = ((h, self._readings[keys[h.name]]) for h in hosts if h.name not in failures)
        return {host.name: profile_of(self.plan, host, reading) for host, reading in read}, failures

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
