"""What `up` does host by host, once Pulumi has applied the DaemonSets and the lists of hosts.

It keeps no list of its own. What is left to do shows in the Nodes, the pods and Nova's services, so
the next `up` goes on wherever this one ends.
"""

import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from novapool.base.words import count, name_some
from novapool.cloud.cluster import Cluster, WriteConflict, node_manager
from novapool.cloud.connections import CloudError
from novapool.cloud.nova import Nova
from novapool.cloud.site import Site
from novapool.cloud.waits import PodWait, pauses
from novapool.cloud.workloads import Fallbacks, sweep_secrets, unapplied
from novapool.operations.drain import Drainer
from novapool.operations.lock import Lock, Locked
from novapool.operations.rollout import Rollout, RolloutOptions
from novapool.operations.run import Run
from novapool.render import labels
from novapool.render.objects import Manifest, is_paced
from novapool.render.roster import Entry, entries
from novapool.rules import outcomes, status
from novapool.rules.model import Finding, errors_in
from novapool.schedule.update import Update
from novapool.schedule.waves import DEFAULT_BUDGET
from novapool.snapshot import RESTARTING, LiveNode

_PARALLEL = 8


@dataclass
class Convergence:
    update: Update
    cluster: Cluster
    nova: Nova | None
    """Without it no migration can be seen, so no pod is restarted."""
    lock: Lock
    objects: Collection[Manifest]
    """The DaemonSets, their ConfigMaps and the lists of hosts that Pulumi was given."""
    fallbacks: Fallbacks
    say: Callable[[str], None]
    warn: Callable[[Finding], None]
    findings: list[Finding] = field(default_factory=list)
    behind: set[str] = field(default_factory=set)
    """The hosts that do not run their planned pool's present pod yet."""

    def __post_init__(self) -> None:
        self._plan, self._fleet = self.update.plan, self.update.plan.fleet
        self._wanted = entries(self._plan)
        self._sets = {o["metadata"]["name"]: o for o in self.objects if o["kind"] == "DaemonSet"}
        self._nodes: Mapping[str, LiveNode] = {}
        self._deadline = time.monotonic() + self._fleet.spec.timeouts.up

    def carry_out(self) -> None:
        self.behind = {host.name for host in self._plan.hosts.values() if host.managed}
        try:
            self._converge()
        except Locked as lost:
            self.findings.append(status.locked.rule(str(lost)))
        except CloudError as error:
            self.findings.append(outcomes.API(str(error)))

    def _converge(self) -> None:
        if missing := unapplied(self.cluster, self._fleet, self.objects):
            self._restore(self._sets)
            message = f"no pod was restarted, because Pulumi has not applied {name_some(missing)}"
            self.findings.append(outcomes.NOT_APPLIED(message))
            return
        self._nodes = self.cluster.nodes()
        unproven = self._with_restarts()
        self._mark(self._in_place(unproven))
        self.lock.confirm()
        self.fallbacks.drop(self._others(unproven))
        behind = self._roll(unproven) if unproven or self._has_marks() else set()
        before = self._members()
        if not errors_in(self.findings):
            self._mark(self._in_place(()))
            self._let_go()
        moved = {now.host for node, now in self._members().items() if now != before.get(node)}
        self.behind = (behind - moved) & self._plan.hosts.keys() | {
            host.name
            for host in self._plan.hosts.values()
            if (entry := self._present(host.node)) and host.managed
            if entry.pool not in (None, self._wanted[host.node].pool)
        }
        if not errors_in(self.findings):
            self._await_pods()
            sweep_secrets(self.cluster, self._fleet, self._sets)

    def _present(self, node: str) -> Entry | None:
        return self._nodes[node].entry(self._fleet.name) if node in self._nodes else None

    def _daemon_set(self, pool: str | None) -> str:
        return labels.pool_object_name(self._fleet.name, pool or "")

    def _with_restarts(self) -> set[str]:
        """The DaemonSets whose newest pod is to take the place of another."""
        found = set()
        for live in self.cluster.observed_daemon_sets(self._fleet.name, self._fleet.namespace):
            counts = live["status"]
            old = counts.get("currentNumberScheduled", 0) > counts.get("updatedNumberScheduled", 0)
            if old and is_paced(live):
                found.add(live["metadata"]["name"])
        for node, entry in self._wanted.items():
            if (now := self._present(node)) and now.pool not in (None, entry.pool):
                found.add(self._daemon_set(entry.pool))
        return found & self._sets.keys()

    def _has_marks(self) -> bool:
        return any(service.mark == RESTARTING for service in self.update.snapshot.services.values())

    def _in_place(self, unproven: Collection[str]) -> dict[str, Entry | None]:
        """The marks that stop no pod. A new host waits until its pool's canary has passed."""
        found: dict[str, Entry | None] = {}
        for node, entry in self._wanted.items():
            now = self._present(node)
            if now and now.pool:
                found[node] = entry._replace(pool=now.pool)
            elif self._daemon_set(entry.pool) in unproven:
                found[node] = entry._replace(pool=None)
            else:
                found[node] = entry
        return found

    def _mark(self, wanted: Mapping[str, Entry | None]) -> None:
        """Also applies the marks that are right but another manager's, so that they outlast it."""
        fleet, nodes = self._fleet.name, dict(self._nodes)
        stale = [
            nodes[name]
            for name, entry in wanted.items()
            if name in nodes
            if self._present(name) != entry or node_manager(fleet) not in nodes[name].managers
        ]

        def mark(node: LiveNode) -> None:
            try:
                nodes[node.name] = self.cluster.mark(node, fleet, wanted[node.name])
            except WriteConflict:  # It has been deleted, and may have registered again.
                del nodes[node.name]

        if stale:
            self.lock.confirm()
            self.say(f"labelling {count(len(stale), 'Node')}")
            with ThreadPoolExecutor(_PARALLEL) as pool:
                list(pool.map(mark, stale))
        self._nodes = nodes

    def _roll(self, unproven: set[str]) -> set[str]:
        """Returns the hosts that still have an old pod."""
        members = self._members()
        if self.nova is None:
            moves = (
                n for n, to in self._wanted.items() if n in members and members[n].pool != to.pool
            )
            if hosts := [members[node].host for node in moves if members[node].pool]:
                message = "these hosts still run the pod of their old pool"
                self.findings.append(status.pods_outdated.rule(message, *hosts))
            return set()
        seconds = self._fleet.spec.timeouts.rollout
        site = Site(self._plan, self.cluster, self.nova, None, rosters=self._wanted)
        run = Run(site, self.say, lock=self.lock)
        options = RolloutOptions(
            seconds,
            per_zone=DEFAULT_BUDGET,
            excluded=[members[node].host for node in self._leaving()],
            daemon_sets=self._sets.keys(),
            deadline=self._deadline,
        )
        rollout = Rollout(Drainer(run), options)
        with run.recording():
            rollout.carry_out()
        self.findings += run.findings
        failed = unproven - rollout.proven if run.failed.is_set() else set()
        self._restore(failed)
        self.fallbacks.drop(self._others(set()))
        self._nodes = self.cluster.nodes()
        return rollout.wanted.difference(rollout.done)

    def _others(self, names: set[str]) -> set[str]:
        """These DaemonSets, and those of the fleet that this program has not declared so far."""
        planned = {self._daemon_set(pool.id) for pool in self._plan.pools.values()}
        return names | (planned - self._sets.keys())

    def _restore(self, names: Collection[str]) -> None:
        """Or a pod that is deleted by hand would come back with what no canary has passed."""
        self.lock.confirm()
        if restored := self.fallbacks.restore(names):
            message = f"new pods of {name_some(restored)} get the earlier configuration again"
            self.findings.append(outcomes.CHANGE_WITHDRAWN(message))

    def _members(self) -> dict[str, Entry]:
        return {node: entry for node in self._nodes if (entry := self._present(node))}

    def _leaving(self) -> dict[str, Entry | None]:
        """The Nodes that lose their nova-compute for good, and what they are left with."""
        return {
            node: entry
            for node, now in self._members().items()
            if (entry := self._wanted.get(node)) is None or (now.pool and not entry.pool)
        }

    def _let_go(self) -> None:
        """Stops the pods that have no successor to wait for."""
        members, marks = self._members(), self._leaving()
        for node, why in self._still_needed({node: members[node] for node in marks}).items():
            del marks[node]
            self.findings.append(
                outcomes.HOST_BUSY(f"it keeps its pods: {why}", members[node].host)
            )
        pools, stuck = {None, *(pool.id for pool in self._plan.pools.values())}, []
        for node in (node for node, now in members.items() if now.pool not in pools):
            # Pulumi is about to delete that pool's DaemonSet, and so all of its pods at once.
            if self._nodes[node].ready and node not in marks:
                stuck.append(members[node].host)
            elif node not in marks:
                marks[node] = self._wanted.get(node)
        if stuck:
            message = "hosts still run a pool that the fleet no longer has, so its DaemonSet stays"
            remedy = "Take them out of `maintenance`, or move them with `novapool rollout`."
            self.findings.append(outcomes.NOT_APPLIED(message, *stuck, remedy=remedy))
        self._mark(marks)

    def _still_needed(self, leaving: Mapping[str, Entry]) -> dict[str, str]:
        """Why each Node must keep its pods after all. Hours may have passed since the gate."""
        if not (self.nova and leaving):
            return {}
        nodes = {entry.service: node for node, entry in leaving.items()}
        deadline, pause = time.monotonic() + self._fleet.spec.timeouts.rollout, pauses(0.5, 5)
        while (busy := nodes.keys() & self.nova.migrating()) and time.monotonic() < deadline:
            time.sleep(next(pause))
        were_empty = (nodes.keys() & self.update.snapshot.services).intersection(
            self.update.snapshot.empty
        )
        found = {nodes[name]: "a server has arrived" for name in self.nova.occupied(were_empty)}
        return found | {nodes[name]: "a migration is in flight" for name in busy}

    def _await_pods(self) -> None:
        awaited: dict[str, dict[str, str]] = {name: {} for name in self._sets}
        for host in (self._plan.hosts[name] for name in self.update.awaited(self._plan.hosts)):
            if entry := self._present(host.node):
                libvirt = labels.libvirt_name(self._fleet.name, entry.arch)
                for name in (libvirt, self._daemon_set(entry.pool)):
                    awaited.get(name, {})[host.node] = host.name
        wait = PodWait(self.cluster, self._fleet, awaited)
        self.findings += wait.finish(self._fleet.spec.timeouts.rollout, self.say, self.warn)
