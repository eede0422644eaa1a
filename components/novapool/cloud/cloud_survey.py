"""What Nova holds before an `up`, and what that means for a plan."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from novapool.base.words import name_some
from novapool.cloud.nova import Nova
from novapool.cloud.nova_admin import NovaAdmin
from novapool.impact.guard import GuardedChange, guard, with_aggregate_changes
from novapool.impact.membership import (
    LiveAggregate,
    Schedule,
    ZoneChange,
    is_ours,
    schedule,
    zone_changes,
)
from novapool.plan import Finding, Plan, Severity, names

KEEP_EMPTY = (
    "A guest that lands on such a host first locks it out of its zone: set "
    "`enable_new_services = false` in the control plane's nova.conf, or disable the host with "
    "`openstack compute service set --disable HOST nova-compute`."
)


@dataclass(frozen=True)
class CloudSurvey:
    nova: NovaAdmin
    schedule: Schedule
    registered: frozenset[str]
    """Nova's names for the hosts that can join an aggregate."""
    staying: frozenset[str]
    """Hosts that keep their zone for now: they have servers, and the change is acknowledged."""
    findings: tuple[Finding, ...]
    existing: Mapping[str, str]
    """The ids of those of the fleet file's own aggregates that Nova has."""


def survey_cloud(plan: Plan, nova: NovaAdmin, changes: Sequence[GuardedChange] = ()) -> CloudSurvey:
    """`changes` are those in the cluster, which need Nova to say which hosts have servers."""
    live, services = nova.aggregates(), nova.services()
    ours = [each for each in live if is_ours(plan, each)]
    named = {each.name: each for each in ours if each.name in plan.fleet.spec.aggregates}
    members = {member for each in ours if each.name not in named for member in each.members}
    wanted = {host.service for host in plan.hosts.values() if host.runs_compute}
    registered = members.union(*(each.members for each in named.values()))
    registered.update(nova.providers((wanted & services.keys()) - registered))

    zones = zone_changes(plan, live)
    changes = with_aggregate_changes(plan, changes, zones, members)
    occupied = nova.occupied({change.service for change in changes} & services.keys())
    staying = frozenset(zone.member for zone in zones if zone.member in occupied)
    steps = schedule(plan, live, staying)
    leaving = {change.service for change in changes if change.kind == "remove-host"} - occupied
    findings = (
        *guard(plan, changes, occupied),
        *_zone_conflicts(plan, zones),
        *_named_conflicts(plan, live),
        *_deferrals(plan, steps),
        *_departures(plan, leaving, services),
    )
    existing = {name: each.id for name, each in named.items()}
    return CloudSurvey(nova, steps, frozenset(registered), staying, findings, existing)


def is_aggregates_only(plan: Plan, nova: Nova) -> bool:
    """Whether the fleet wants no pods and, by the marks on its pools' aggregates, has none."""
    return not plan.fleet.manages_pods and all(
        names.PODS_KEY in each.metadata
        for each in nova.aggregates()
        if is_ours(plan, each) and names.POOL_KEY in each.metadata and each.members
    )


def waiting_finding(plan: Plan, services: Iterable[str]) -> Finding:
    """Names the hosts that are in no aggregate because Nova does not know them yet."""
    hosts = host_names(plan, services)
    zoned = any(plan.hosts[name].zone for name in hosts)
    remedy = "Run `up` again once `openstack compute service list` shows them."
    return Finding(
        "host-waiting",
        Severity.WARNING,
        "hosts have not registered with Nova; they join their aggregates on the first `up` after",
        hosts,
        remedy=f"{remedy} {KEEP_EMPTY}" if zoned else remedy,
        location=plan.fleet.locate("hosts", hosts[0]),
    )


def host_names(plan: Plan, services: Iterable[str]) -> tuple[str, ...]:
    """The fleet file's names for these hosts; Nova's own for those that it lacks."""
    known = {host.service: host.name for host in plan.hosts.values()}
    return tuple(sorted(known.get(service, service) for service in services))


def _zone_conflicts(plan: Plan, changes: Iterable[ZoneChange]) -> Iterator[Finding]:
    causes = defaultdict(list)
    for change in changes:
        if change.held_by:
            causes[change.held_by, change.old, change.new].append(change.member)
    for (aggregate, old, new), members in causes.items():
        hosts = host_names(plan, members)
        yield Finding(
            "zone-conflict",
            Severity.ERROR,
            f"hosts cannot join the zone {new}: the aggregate {aggregate!r} keeps them in {old}",
            hosts,
            remedy="Take them out of that aggregate, or give them its zone.",
            location=plan.fleet.locate("hosts", hosts[0]),
        )


def _named_conflicts(plan: Plan, live: Iterable[LiveAggregate]) -> Iterator[Finding]:
    for each in live:
        if (wanted := plan.fleet.spec.aggregates.get(each.name)) is None:
            continue
        if owner := each.metadata.get(names.FLEET_KEY):
            message = f"the aggregate {each.name!r} belongs to the fleet {owner!r}"
            remedy = "Remove it from `aggregates`."
        elif wanted.zone != each.zone:
            message = f"Nova has the aggregate {each.name!r} in the zone {each.zone or 'none'}"
            remedy = "Give it that zone. To change hosts' zone, move them to another aggregate."
        else:
            continue
        at = plan.fleet.locate("aggregates", each.name)
        yield Finding("aggregate-conflict", Severity.ERROR, message, remedy=remedy, location=at)


def _deferrals(plan: Plan, steps: Schedule) -> Iterator[Finding]:
    for zone in sorted(set(steps.deferred.values())):
        hosts = host_names(plan, (m for m, target in steps.deferred.items() if target == zone))
        yield Finding(
            "zone-deferred",
            Severity.WARNING,
            f"zone moves form a cycle, so these hosts leave their zone now and join {zone} on "
            "the next `up`",
            hosts,
            remedy=f"Run `up` again. {KEEP_EMPTY}",
            location=plan.fleet.locate("hosts", hosts[0]),
        )
    if steps.lingering:
        message = "hosts join another aggregate of their zone now, and leave the old one next `up`"
        yield Finding("zone-overlap", Severity.INFO, message, host_names(plan, steps.lingering))
    if retiring := [step.aggregate.name for step in steps.steps if step.retiring]:
        message = f"this `up` empties {name_some(retiring)}; the next one deletes it"
        yield Finding("aggregate-retiring", Severity.INFO, message)


def _departures(plan: Plan, known: set[str], services: Mapping[str, str]) -> Iterator[Finding]:
    planned = {host.service for host in plan.hosts.values()}
    if gone := sorted((known - planned) & services.keys()):
        yield Finding(
            "host-removed",
            Severity.WARNING,
            "hosts leave the fleet, but Nova keeps their services",
            tuple(gone),
            remedy="Once their pods are gone, run `openstack --os-compute-api-version 2.53 "
            f"compute service delete {' '.join(services[host] for host in gone)}`.",
        )
