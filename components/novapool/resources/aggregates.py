"""The component for the OpenStack side: aggregates, availability zones and flavors."""

import asyncio
import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from urllib.parse import quote

import pulumi
import pulumi_openstack as openstack

from novapool.cloud.connections import CloudError
from novapool.cloud.update import read_back
from novapool.cloud.waits import await_registration
from novapool.operations.services import gate_hosts
from novapool.plan import AggregatePlan
from novapool.resources.deployment import WaitingArgs
from novapool.resources.outputs import resolved
from novapool.resources.reporting import Outcome, conclude, stop, unreachable
from novapool.rules.model import Finding
from novapool.rules.update import after, required_traits, waiting
from novapool.schedule.update import host_names

# Nova takes one host per request, and the provider would give up on them all after 10 minutes.
_PATIENCE = pulumi.CustomTimeouts(create="6h", update="6h", delete="6h")


@dataclass(frozen=True, kw_only=True)
class HostAggregatesArgs(WaitingArgs):
    after: Sequence[pulumi.CustomResource] = ()
    """What starts nova-compute on the hosts. The wait for registration begins after it."""


class HostAggregates(pulumi.ComponentResource):
    ids: pulumi.Output[dict[str, str]]
    """Each aggregate's id, by its name."""
    members: pulumi.Output[dict[str, list[str]]]
    """Each aggregate's hosts after this `up`, as Nova names them."""
    flavor_ids: pulumi.Output[dict[str, str]]
    waiting: pulumi.Output[list[str]]
    """The hosts that join an aggregate only on a later `up`."""
    resources: list[pulumi.CustomResource]
    outcome: Outcome

    def __init__(
        self, name: str, args: HostAggregatesArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("novapool:index:HostAggregates", name, None, opts)
        self._plan, self._update = args.deployment.plan, args.deployment.update
        self._nova = args.deployment.nova
        self._wanted = {host.service for host in self._plan.hosts.values() if host.runs_compute}

        # A preview shows the members as known values, because unknown ones blunt policies.
        registered = pulumi.Output.from_input(None).apply(lambda _: self._update.registered)
        if not pulumi.runtime.is_dry_run():
            registered = pulumi.Output.all(*(pods.id for pods in args.after)).apply(self._register)

        aggregates: dict[str, openstack.compute.AggregateV2] = {}
        members = {}
        for step in self._update.schedule.steps:
            planned = step.aggregate
            members[planned.name] = registered.apply(functools.partial(_joining, planned))
            aggregates[planned.name] = openstack.compute.AggregateV2(
                self._resource_name(planned),
                name=planned.name,
                zone=planned.zone,
                metadata=dict(planned.metadata),
                hosts=members[planned.name],
                opts=pulumi.ResourceOptions(
                    parent=self,
                    depends_on=[*args.after, *(aggregates[n] for n in step.after)],
                    import_=self._update.existing.get(planned.name),
                    retain_on_delete=planned.named or None,
                    custom_timeouts=_PATIENCE,
                ),
            )

        self.ids = resolved({key: aggregate.id for key, aggregate in aggregates.items()})
        self.members = resolved(members)
        flavors = self._flavors()
        self.flavor_ids = resolved({key: flavor.id for key, flavor in flavors.items()})
        self.resources = [*aggregates.values(), *flavors.values()]
        self.waiting = registered.apply(self._waiting)
        if pulumi.runtime.is_dry_run():
            joined: Outcome = registered.apply(self._unregistered)
        else:
            applied = pulumi.Output.all(registered, self.ids)
            joined = applied.apply(lambda values: self._read_back(values[0]))
        # Beside the aggregates and not after them, since a host attracts builds once it registers.
        gated: Outcome = registered.apply(self._gate)
        self.outcome = pulumi.Output.all(joined, gated).apply(lambda both: [*both[0], *both[1]])
        if args.conclude:
            conclude(self.outcome)
        self.register_outputs({"waiting": self.waiting})

    def _resource_name(self, aggregate: AggregatePlan) -> str:
        if not aggregate.named:
            return aggregate.name
        # Nova's names can hold `::`, which parts a URN.
        return f"{self._plan.fleet.name}-named-{quote(aggregate.name, safe='')}"

    def _flavors(self) -> dict[str, openstack.compute.Flavor]:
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
                opts=pulumi.ResourceOptions(parent=self, delete_before_replace=True),
            )
            for flavor in self._plan.flavors.values()
        }

    async def _register(self, _: object) -> frozenset[str]:
        plan, known = self._plan, self._update.registered
        pending = self._wanted - known
        expected = pending & {plan.hosts[n].service for n in self._update.awaited(plan.hosts)}
        seconds = plan.fleet.spec.timeouts.registration
        if expected:
            status = f"waiting up to {seconds} s for {len(expected)} of the hosts to register"
            pulumi.log.info(status, self, ephemeral=True)
        try:
            return known.union(await await_registration(self._nova, pending, expected, seconds))
        except CloudError as error:
            stop(unreachable(error))

    async def _gate(self, _: object) -> list[Finding]:
        hosts, dry = self._update.awaited(self._plan.hosts), pulumi.runtime.is_dry_run()
        try:
            return await asyncio.to_thread(gate_hosts, self._plan, self._nova, hosts, dry)
        except CloudError as error:
            return unreachable(error)

    def _waiting(self, registered: Collection[str]) -> list[str]:
        later = self._update.staying.union(self._update.schedule.deferred)
        late = self._wanted.difference(registered) | (self._wanted & later)
        return list(host_names(self._plan, late))

    def _unregistered(self, registered: Collection[str]) -> list[Finding]:
        return waiting(self._plan, self._wanted.difference(registered))

    async def _read_back(self, registered: Collection[str]) -> list[Finding]:
        """The provider's state can hold members that Nova refused, so only Nova's word counts."""
        steps = self._update.schedule.steps
        wanted = {step.aggregate.name: _joining(step.aggregate, registered) for step in steps}
        plan, members = self._plan, {member for joined in wanted.values() for member in joined}
        hosts = members.intersection(host.service for host in plan.hosts.values())
        traits = required_traits(plan)
        try:
            held = await asyncio.to_thread(read_back, self._nova, hosts, wanted, traits)
            found = list(after(plan, held, wanted))
        except CloudError as error:
            found = unreachable(error)
        return found + self._unregistered(registered)


def _joining(aggregate: AggregatePlan, registered: Collection[str]) -> list[str]:
    return [member for member in aggregate.members if member in registered]
