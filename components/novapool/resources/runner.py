"""Runs the work on hosts inside the Pulumi program, under the fleet's Lease."""

import asyncio
import atexit
import contextvars
import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

import pulumi

from novapool.cloud.cluster import Cluster
from novapool.cloud.connections import CloudError
from novapool.cloud.nova import Nova
from novapool.cloud.record import write_owner, write_record
from novapool.cloud.workloads import Fallbacks
from novapool.operations.converge import Convergence
from novapool.operations.lock import Lock, Locked
from novapool.render.objects import Manifest
from novapool.resources.reporting import Outcome, log_findings, stop
from novapool.rules import outcomes, status
from novapool.rules.model import Finding, errors_in
from novapool.schedule.update import Update
from novapool.snapshot.record import Identity

T = TypeVar("T")


def take(lock: Lock) -> None:
    """Stops the program if a drain, a rollout or another `up` is running."""
    try:
        lock.acquire("a `pulumi up`", lambda line: pulumi.log.info(line, ephemeral=True))
    except Locked as held:
        stop([status.locked.rule(f"nothing was changed, because {held}")])
    atexit.register(lock.release)


def from_threads(function: Callable[[T], None]) -> Callable[[T], None]:
    """Pulumi's functions work only on the program's own thread, and in its context."""
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()

    def call(argument: T) -> None:
        loop.call_soon_threadsafe(function, argument, context=context)

    return call


class Runner:
    """The components give it their objects, and it converges the hosts once for all of them."""

    def __init__(
        self,
        update: Update,
        cluster: Cluster | None,
        nova: Nova | None,
        lock: Lock | None,
        owner: Identity,
        packed: str,
        reverted: bool,
    ) -> None:
        self._update, self._cluster, self._nova, self._lock = update, cluster, nova, lock
        self._owner, self._packed, self._reverted = owner, packed, reverted
        self._record = update.snapshot.record
        self._objects: list[Manifest] = []
        self._fallbacks = Fallbacks(cluster, update.plan.fleet) if cluster else None
        self._unapplied: list[pulumi.Resource] = []
        self._turn = asyncio.Lock()
        self._behind: set[str] = set()
        self.has_failed = False

    def begin_in_cluster(self) -> None:
        """Once the namespace exists, and before anything else is applied."""
        if pulumi.runtime.is_dry_run() or not (self._cluster and self._lock):
            return
        fleet, snapshot = self._update.plan.fleet, self._update.snapshot
        try:
            if not self._lock.is_held:
                take(self._lock)
            name = f"{pulumi.get_project()}/{pulumi.get_stack()}"
            record = self._record.beginning(self._packed, self._cluster.now)
            self._record = replace(record, owner=self._owner, stack_name=name)
            write_record(self._cluster, fleet, self._record)
            # `destroy` leaves its labels, and the new DaemonSets would start pods on them all.
            for node in () if snapshot.daemon_sets else snapshot.nodes.values():
                if node.entry(fleet.name):
                    self._cluster.mark(node, fleet.name, None)
        except CloudError as error:
            stop([outcomes.API(str(error))])

    def begin_in_cloud(self) -> None:
        """Raises CloudError."""
        if self._nova and self._update.snapshot.cloud_owners != [self._owner.stack]:
            write_owner(self._nova, self._update.plan.fleet.name, self._owner.stack)

    def release(self) -> None:
        if self._lock:
            self._lock.release()

    def expect(self, manifest: Manifest) -> None:
        """Call this before the object's resource is registered."""
        self._objects.append(manifest)
        if manifest["kind"] == "DaemonSet" and self._fallbacks and not pulumi.runtime.is_dry_run():
            try:
                self._fallbacks.keep(self._update.snapshot.daemon_sets, manifest)
            except CloudError as error:
                stop([outcomes.API(str(error))])

    def after(self, resources: Iterable[pulumi.Resource]) -> Outcome:
        """The first outcome to be asked for has the findings of all that were added by then."""
        if pulumi.runtime.is_dry_run():
            return pulumi.Output.from_input([])
        self._unapplied += resources
        return pulumi.Output.from_input(None).apply(self._converge)

    async def behind(self) -> set[str]:
        """Once the work has ended: the hosts that do not run their planned pod yet."""
        while self._unapplied:
            await asyncio.sleep(0.05)
        async with self._turn:
            return self._behind

    async def _converge(self, _: object) -> list[Finding]:
        async with self._turn:
            if not (self._unapplied and self._cluster and self._lock and self._fallbacks):
                return []
            while self._unapplied:
                # Unlike an id, a URN is known also for what `--target` has left out.
                await self._unapplied.pop().urn.future()
            work = Convergence(
                self._update,
                self._cluster,
                self._nova,
                self._lock,
                list(self._objects),
                self._fallbacks,
                from_threads(functools.partial(pulumi.log.info, ephemeral=True)),
                from_threads(lambda finding: log_findings([finding])),
            )
            await asyncio.to_thread(self._work, work)
            self._behind = work.behind
            self.has_failed = self.has_failed or bool(errors_in(work.findings))
            return work.findings

    def _work(self, work: Convergence) -> None:
        work.carry_out()
        if not errors_in(work.findings):
            try:
                settled = self._record.settling(reverted=self._reverted)
                write_record(work.cluster, self._update.plan.fleet, settled)
            except CloudError as error:
                work.findings.append(outcomes.API(str(error)))
