"""The changes that lose or strand guests, and whether they may go ahead."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from novapool.fleet.schema import ChangeKind
from novapool.impact.deployed import Deployed, DeployedDaemonSet
from novapool.impact.membership import ZoneChange
from novapool.plan import Finding, Plan, Severity

_EMPTY = "Disable and empty them first (`novapool drain HOST`)"
_RENAME_STEPS = (
    "Once a host is empty: delete its old Nova service and its /var/lib/nova/compute_id, then "
    "its nova-compute pod."
)


@dataclass(frozen=True, slots=True)
class GuardedChange:
    kind: ChangeKind
    host: str
    service: str
    """The name under which Nova holds the host's guests now."""
    old: str = ""
    new: str = ""


@dataclass(frozen=True)
class _Wording:
    what: str
    harm: str
    remedy: str


WORDING: Mapping[ChangeKind, _Wording] = {
    "backend": _Wording(
        "the image backend changes from {old} to {new}",
        "Nova converts no disk, so a guest's next hard reboot would start it from a new, empty one",
        _EMPTY,
    ),
    "zone": _Wording(
        "the zone changes from {old} to {new}",
        "Nova refuses to move a host that has servers; if acknowledged, each keeps its zone "
        "until the first `up` that finds it empty",
        _EMPTY,
    ),
    "rename": _Wording(
        "Nova's name for the host changes from {old} to {new}",
        "nova-compute refuses to start under a new name, and its guests stay with the old one",
        "Keep the old name with `service: {old}`",
    ),
    "remove-host": _Wording(
        "hosts leave the fleet, or move to another Node",
        "their guests would run on without nova-compute or libvirt",
        _EMPTY,
    ),
    "hand-back": _Wording(
        "hosts leave `manage_pods`, so their libvirt and nova-compute pods stop",
        "their guests run on, but nothing can manage them until other pods start there",
        _EMPTY,
    ),
    "remove-pool": _Wording(
        "pool {old} is removed, and its hosts go to {new}",
        "they all restart nova-compute at once, and guests tied to the pool lose its aggregate",
        "To rename a pool, give it `deployed_as: {old}`. Otherwise move its hosts first",
    ),
    "replace": _Wording(
        "the DaemonSet in {old} is replaced by one in {new}",
        "all its pods stop at once, outside any rolling limit",
        "Keep `kubernetes.namespace` as it was",
    ),
}


def guarded_changes(old: Deployed, new: Deployed) -> list[GuardedChange]:
    found = []
    for node, host in old.hosts.items():
        after = new.hosts.get(node)
        if after is None:
            kind: ChangeKind = "hand-back" if node in new.external else "remove-host"
            found.append(GuardedChange(kind, host.name, host.service))
            continue
        changes: set[tuple[ChangeKind, str, str]] = set()
        if host.service != after.service and host.pool:
            changes.add(("rename", host.service, after.service))
        if host.pool and host.pool not in new.daemon_sets:
            changes.add(("remove-pool", host.pool, after.pool or "no pool"))
        was, becomes = old.daemon_sets.get(host.pool), new.daemon_sets.get(after.pool)
        if was and becomes and was.storage and becomes.storage and was.storage != becomes.storage:
            changes.add(("backend", was.storage, becomes.storage))
        for pool in {None, host.pool}:
            if replaced(old, new, pool):
                changes.add(
                    ("replace", old.daemon_sets[pool].namespace, new.daemon_sets[pool].namespace)
                )
        found += (
            GuardedChange(kind, after.name, host.service, *values)
            for kind, *values in sorted(changes)
        )
    return found


def replaced(old: Deployed, new: Deployed, pool: str | None) -> bool:
    """Whether the DaemonSet of a pool, or with None libvirt's, cannot be updated in place."""
    before, after = old.daemon_sets.get(pool), new.daemon_sets.get(pool)
    return bool(before and after and _identity(before) != _identity(after))


def with_aggregate_changes(
    plan: Plan,
    changes: Sequence[GuardedChange],
    zones: Iterable[ZoneChange],
    members: Iterable[str],
) -> list[GuardedChange]:
    """Adds what only the aggregates show: zone changes, and `members` that the plan lacks."""
    names = {host.service: host.name for host in plan.hosts.values()}
    leaving = {change.service for change in changes if change.kind in ("remove-host", "rename")}
    return [
        *changes,
        *(
            GuardedChange("zone", names[zone.member], zone.member, zone.old or "", zone.new or "")
            for zone in zones
            if zone.member in names and not zone.held_by
        ),
        *(
            GuardedChange("remove-host", member, member)
            for member in sorted(set(members) - names.keys() - leaving)
        ),
    ]


def guard(
    plan: Plan, changes: Iterable[GuardedChange], occupied: Collection[str] | None
) -> list[Finding]:
    """Errors for the changes to occupied hosts that the fleet file does not acknowledge.

    `occupied` holds Nova's names. With None, nobody has asked Nova, and they are warnings.
    """
    causes: dict[tuple[ChangeKind, str, str], list[GuardedChange]] = defaultdict(list)
    for change in changes:
        causes[change.kind, change.old, change.new].append(change)
    acknowledged: dict[tuple[ChangeKind, str, str], set[str]] = defaultdict(set)
    for each in plan.fleet.spec.acknowledge:
        acknowledged[each.change, each.old, each.new].update(each.hosts)
    findings = [
        finding
        for cause, each in causes.items()
        for finding in _findings(plan, each, acknowledged[cause], occupied)
    ]
    for index, each in enumerate(plan.fleet.spec.acknowledge):
        if not any(c.host in each.hosts for c in causes.get((each.change, each.old, each.new), ())):
            findings.append(
                Finding(
                    "acknowledgement",
                    Severity.INFO,
                    f"the acknowledgement of `{each.change}` matches no change",
                    each.hosts,
                    remedy="Remove it, so that it cannot let a later change through.",
                    location=plan.fleet.locate("acknowledge", index),
                )
            )
    return findings


def _findings(
    plan: Plan,
    changes: Sequence[GuardedChange],
    accepted: set[str],
    occupied: Collection[str] | None,
) -> Iterator[Finding]:
    first = changes[0]
    wording = WORDING[first.kind]
    what, remedy = (
        text.format(old=first.old or "none", new=first.new or "none")
        for text in (wording.what, wording.remedy)
    )

    def finding(severity: Severity, message: str, hosts: Iterable[str], remedy: str) -> Finding:
        names = tuple(sorted(hosts))
        at = plan.fleet.locate("hosts", names[0])
        return Finding(f"guard-{first.kind}", severity, message, names, remedy=remedy, location=at)

    busy = {c.host for c in changes if occupied is None or c.service in occupied}
    if refused := busy - accepted:
        hosts = sorted({change.host for change in changes} - accepted)
        entry = {"change": first.kind, "hosts": hosts, "old": first.old, "new": first.new}
        line = json.dumps({key: value for key, value in entry.items() if value} | {"reason": "WHY"})
        remedy = f"{remedy}, or add to `acknowledge`: {line}"
        if occupied is None:
            message = f"{what}; `up` refuses this on a host with servers: {wording.harm}"
            yield finding(Severity.WARNING, message, refused, remedy)
        else:
            message = f"{what}, and these hosts have servers: {wording.harm}"
            yield finding(Severity.ERROR, message, refused, remedy)
    if allowed := busy & accepted:
        yield finding(Severity.WARNING, f"acknowledged: {what}; {wording.harm}", allowed, "")
    if first.kind == "rename" and not refused:
        message = f"{what}, which nova-compute refuses while it has its old identity"
        at = plan.fleet.locate("hosts", first.host, "service")
        yield Finding(
            "host-renamed", Severity.WARNING, message, (first.host,), (), _RENAME_STEPS, at
        )


def _identity(daemon_set: DeployedDaemonSet) -> tuple[object, ...]:
    return daemon_set.name, daemon_set.namespace, daemon_set.selector
