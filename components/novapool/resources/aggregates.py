"""The component for the OpenStack side: aggregates, availability zones and flavors."""

import asyncio
import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from urllib.parse import quote

import pulumi
import pulumi_openstack as openstack

from novapool.cloud.connections import CloudError
from novapool.cloud.waits import await_registration
from novapool.operations.services import Doorman, admit, foresee_gate, gate_hosts
from novapool.plan import AggregatePlan
from novapool.resources.deployment import WaitingArgs
from novapool.resources.outputs import resolved
from novapool.resources.reporting import Outcome, conclude, stop, unreachable
from novapool.rules.model import Finding
from novapool.rules.update import waiting
from novapool.schedule.update import host_names

# Nova takes one host per request, and the provider would give up on them all after 10 minutes.
_PATIENCE = pulumi.CustomTimeouts(create="6h", update="6h", delete="6h")


@dataclass(frozen=True, kw_only=True)
class HostAggregatesArgs(WaitingArgs):
    after: Sequence[pulumi.CustomResource] = ()
    """What else starts nova-compute on the hosts. The wait for registration begins after it."""


class HostAggregates(pulumi.ComponentResource):
    ids: pulumi.Output[dict[str, str]]
    """Each aggregate's id, by its name."""
    members: pulumi.Output[dict[str, list[str]]]
    """Each aggregate's hosts after this `up`, as Nova names them."""
    flavor_ids: pulumi.Output[dict[str, str]]
    waiting: pulumi.Output[list[str]]
    """The hosts that join an aggregate only on a later `up`."""
    outcome: Outcome

    def __init__(
        self, name: str, args: HostAggregatesArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("novapool:index:HostAggregates", name, None, opts)
        args.deployment.protection.cover(self)
        self._identity = args.deployment.identity
        self._plan, self._update = args.deployment.plan, args.deployment.update
        self._nova = args.deployment.nova
        self._wanted = {host.service for host in self._plan.hosts.values() if host.runs_compute}

        self._runner, claim = args.deployment.runner, args.deployment.claim
        self._behind = frozenset[str]()
        self._held = {live.name: live for live in self._update.own_aggregates}

        # A preview shows the members as known values, because unknown ones blunt policies.
        registered = pulumi.Output.from_input(None).apply(lambda _: self._update.registered)
        if not pulumi.runtime.is_dry_run():
            self._doorman = Doorman(self._nova, self._update.entering)
            try:
                self._runner.begin_in_cloud()
                self._doorman.open()
            except CloudError as error:
                stop(unreachable(error))
            registered = pulumi.Output.all(*(pods.urn for pods in args.after)).apply(self._register)

        aggregates: dict[str, openstack.compute.AggregateV2] = {}
        members, first = {}, [self._identity, *args.after]
        for step in self._update.schedule.steps:
            planned, live = step.aggregate, self._held.get(step.aggregate.name)
            members[planned.name] = registered.apply(functools.partial(self._joining, planned))
            aggregates[planned.name] = openstack.compute.AggregateV2(
                self._resource_name(planned),
                name=planned.name,
                zone=planned.zone,
                metadata=dict(planned.metadata),
                hosts=members[planned.name],
                opts=pulumi.ResourceOptions(
                    parent=self,
                    depends_on=[aggregates[name] for name in step.after] or first,
                    import_=live.id if live and (planned.named or claim) else None,
                    retain_on_delete=planned.named or None,
                    custom_timeouts=_PATIENCE,
                ),
            )

        self.ids = resolved({key: aggregate.id for key, aggregate in aggregates.items()})
        self.members = resolved(members)
        flavors = self._flavors(bool(claim))
        self.flavor_ids = resolved({key: flavor.id for key, flavor in flavors.items()})
        resources = [*aggregates.values(), *flavors.values()]
        self.waiting = registered.apply(self._waiting)
        if pulumi.runtime.is_dry_run():
            joined: Outcome = registered.apply(self._foresee)
        else:
            # Unlike an id, a URN is known also for what `--target` has left out.
            applied = pulumi.Output.all(registered, *(made.urn for made in resources))
            joined = applied.apply(lambda values: self._read_back(values[0]))
        self.outcome = joined
        if args.conclude:
            conclude(self.outcome)
        self.register_outputs({"waiting": self.waiting})

    def _resource_name(self, aggregate: AggregatePlan) -> str:
        if not aggregate.named:
            return aggregate.name
        # Nova's names can hold `::`, which parts a URN.
        return f"{self._plan.fleet.name}-named-{quote(aggregate.name, safe='')}"

    def _flavors(self, claimed: bool) -> dict[str, openstack.compute.Flavor]:
        return {
            flavor.name: openstack.compute.Flavor(
                flavor.name,
                name=flavor.name,
                vcpus=flavor.vcpus,
                ram=flavor.ram_mb,
                disk=flavor.disk_gb,
                is_public=flavor.public,
                extra_specs=dict(flavor.extra_specs),
                # A new size is a new flavor, and Nova refuses two of one name.
                opts=pulumi.ResourceOptions(
                    parent=self,
                    depends_on=[self._identity],
                    delete_before_replace=True,
                    import_=self._nova.id_of("flavors", flavor.name) if claimed else None,
                ),
            )
            for flavor in self._plan.flavors.values()
        }

    async def _register(self, _: object) -> frozenset[str]:
        plan, known = self._plan, self._update.registered
        behind = await self._runner.behind()
        self._behind = frozenset(plan.hosts[name].service for name in behind)
        pending = self._wanted - known
        awaited = {plan.hosts[name].service for name in self._update.awaited(plan.hosts)}
        # After a failure, the hosts that are missing may have been given no pod.
        expected = set() if self._runner.has_failed else pending & awaited
        seconds = plan.fleet.spec.timeouts.registration
        if expected:
            status = f"waiting up to {seconds} s for {len(expected)} of the hosts to register"
            pulumi.log.info(status, self, ephemeral=True)

        def wait() -> frozenset[str]:
            found = await_registration(self._nova, pending, expected, seconds)
            self._doorman.close()
            # Before the aggregates, since a host attracts builds once it registers.
            gate_hosts(plan, self._nova, self._update.awaited(plan.hosts))
            return known.union(found)

        try:
            return await asyncio.to_thread(wait)
        except CloudError as error:
            stop(unreachable(error))

    def _joining(self, aggregate: AggregatePlan, registered: Collection[str]) -> list[str]:
        """A host that still runs its old pod stays in its old aggregates."""
        held = self._held[aggregate.name].members if aggregate.name in self._held else frozenset()
        staying = self._behind.intersection(self._update.placed)
        members = set(aggregate.members).difference(staying) | (held & staying)
        return sorted(member for member in members if member in registered)

    def _waiting(self, registered: Collection[str]) -> list[str]:
        later = self._update.staying.union(self._update.schedule.deferred)
        late = self._wanted.difference(registered) | (self._wanted & later)
        return list(host_names(self._plan, late))

    async def _foresee(self, registered: Collection[str]) -> list[Finding]:
        plan, hosts = self._plan, self._update.awaited(self._plan.hosts)
        try:
            services = self._update.snapshot.services
            found = await asyncio.to_thread(foresee_gate, plan, self._nova, hosts, services)
        except CloudError as error:
            found = unreachable(error)
        return found + waiting(plan, self._wanted.difference(registered))

    async def _read_back(self, registered: Collection[str]) -> list[Finding]:
        planned = (step.aggregate for step in self._update.schedule.steps)
        wanted = {aggregate.name: self._joining(aggregate, registered) for aggregate in planned}
        later = self._behind.union(self._update.schedule.deferred)
        joined = self._wanted.intersection(registered) - later
        hosts = self._update.awaited(self._plan.hosts)
        try:
            found = await asyncio.to_thread(admit, self._plan, self._nova, wanted, hosts, joined)
        except CloudError as error:
            found = unreachable(error)
        return found + waiting(self._plan, self._wanted.difference(registered))
