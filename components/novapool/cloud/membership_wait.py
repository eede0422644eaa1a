"""Waits for hosts to register with Nova, and reads membership back afterwards."""

import asyncio
import time
from collections.abc import Collection, Iterator, Mapping

from novapool.cloud.cloud_survey import host_names
from novapool.cloud.nova import Nova
from novapool.plan import Finding, Plan, Severity
from novapool.plan.names import group_trait


async def await_registration(
    nova: Nova, pending: Collection[str], expected: Collection[str], seconds: float
) -> set[str]:
    """Those of `pending` that have registered, once all of `expected` have or time is up."""
    deadline = time.monotonic() + seconds
    pause = 0.5
    while True:
        found = await asyncio.to_thread(nova.registered, pending) if pending else set()
        left = deadline - time.monotonic()
        if found.issuperset(expected) or left <= 0:
            return found
        await asyncio.sleep(min(pause, left))
        pause = min(pause * 1.5, 10)


def disagreements(plan: Plan, nova: Nova, wanted: Mapping[str, Collection[str]]) -> list[Finding]:
    """Where Nova or Placement does not hold the wanted members of these aggregates."""
    known = {host.service for host in plan.hosts.values()}
    providers = nova.providers(known.intersection(set().union(*wanted.values())))
    return [*_memberships(plan, nova, wanted, providers), *_stale_traits(plan, nova, providers)]


def _stale_traits(plan: Plan, nova: Nova, providers: Mapping[str, str]) -> Iterator[Finding]:
    """Nova's provider config adds traits and never removes one."""
    owners = {pool.trait: pool.hosts for pool in plan.pools.values()}
    owners |= {group_trait(group): hosts for group, hosts in plan.groups.items()}
    required = {key for flavor in plan.flavors.values() for key in flavor.extra_specs}
    for trait in (each for each in owners if f"trait:{each}" in required):
        holders = nova.providers_with(trait)
        marked = host_names(plan, (host for host, name in providers.items() if name in holders))
        if stale := tuple(sorted(set(marked).difference(owners[trait]))):
            yield Finding(
                "trait-stale",
                Severity.WARNING,
                f"hosts keep the trait {trait} of a pool or group that they have left, so "
                "flavors that rely on it alone can still land there",
                stale,
                remedy="Replace their nova-compute pods, then set their other traits again "
                "with `openstack resource provider trait set`.",
            )


def _memberships(
    plan: Plan, nova: Nova, wanted: Mapping[str, Collection[str]], providers: Mapping[str, str]
) -> Iterator[Finding]:
    def fault(message: str, members: Collection[str], remedy: str) -> Finding:
        hosts = host_names(plan, members)
        return Finding("aggregate-mismatch", Severity.ERROR, message, hosts, remedy=remedy)

    refresh = "The stack's state is out of step with Nova: run `pulumi up --refresh`."
    live = {aggregate.name: aggregate for aggregate in nova.aggregates()}
    for name, members in wanted.items():
        if name not in live:
            yield fault(f"Nova has no aggregate {name}", members, refresh)
            continue
        aggregate = live[name]
        if name in plan.aggregates and aggregate.zone != plan.aggregates[name].zone:
            remedy = "Nova cannot unset a zone: delete the aggregate, then `pulumi up --refresh`."
            yield fault(
                f"Nova has {name} in the zone {aggregate.zone}",
                aggregate.members,
                refresh if plan.aggregates[name].zone else remedy,
            )
        if absent := set(members) - aggregate.members:
            yield fault(f"hosts are missing from Nova's aggregate {name}", absent, refresh)
        if extra := aggregate.members.difference(members):
            yield fault(f"hosts should not be in Nova's aggregate {name}", extra, refresh)
        if placed := aggregate.members & providers.keys():
            mirrored = nova.providers_in(aggregate)
            if lost := [member for member in placed if providers[member] not in mirrored]:
                yield fault(
                    f"Placement lacks these members of {name}, so the scheduler passes them over",
                    lost,
                    "Run `nova-manage placement sync_aggregates` on the control plane.",
                )
