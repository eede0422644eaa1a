"""The changes that lose or strand guests, and whether they may go ahead."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from novapool.base.data import grouped
from novapool.fleet.schema import ChangeKind
from novapool.impact.compare import Change
from novapool.impact.deployed import GuardedChange, guarded_changes
from novapool.plan import Plan
from novapool.rules.grouping import on_hosts
from novapool.rules.model import Finding, Found, Level, Rule
from novapool.schedule.membership import zone_changes
from novapool.schedule.update import with_aggregate_changes
from novapool.snapshot import LiveAggregate

_EMPTY = "Disable and empty them first (`novapool drain HOST`)"


class _Wording(NamedTuple):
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
        "guests that are tied to the pool lose its aggregate",
        "To rename a pool, give it `deployed_as: {old}`. Otherwise move its hosts first",
    ),
    "replace": _Wording(
        "the DaemonSet in {old} is replaced by one in {new}",
        "all its pods stop at once, outside any rolling limit",
        "Keep `kubernetes.namespace` as it was",
    ),
    "architecture": _Wording(
        "libvirt's pod goes from the DaemonSet for {old} to the one for {new}",
        "it is replaced at once, outside any rolling limit, and guests run on with the old QEMU",
        _EMPTY,
    ),
}

RULES = {
    kind: Rule(
        f"guard-{kind}",
        "error",
        f"{text.what[0].upper()}{text.what[1:]}: {text.harm}.".format(old="OLD", new="NEW"),
        f"{text.remedy}.".format(old="OLD"),
    )
    for kind, text in WORDING.items()
}
ACKNOWLEDGEMENT = Rule(
    "acknowledgement",
    "info",
    "An entry under `acknowledge` serves one change.",
    "Remove it, so that it cannot let a later change through.",
)
HOST_RENAMED = Rule(
    "host-renamed",
    "warning",
    "nova-compute refuses a new name while the host has its old identity.",
    "Once a host is empty: delete its old Nova service and its /var/lib/nova/compute_id, then "
    "its nova-compute pod.",
)


def guard(
    plan: Plan, changes: Iterable[GuardedChange], occupied: Collection[str] | None
) -> list[Finding]:
    """Errors for the changes to occupied hosts that the fleet file does not acknowledge.

    `occupied` holds Nova's names. With None, nobody has asked Nova, and they are warnings.
    """
    causes = grouped(((change.kind, change.old, change.new), change) for change in changes)
    entries, findings = plan.fleet.spec.acknowledge, list[Finding]()
    acknowledged = grouped(((entry.change, entry.old, entry.new), entry) for entry in entries)
    for cause, alike in causes.items():
        accepted = {host for entry in acknowledged.get(cause, ()) for host in entry.hosts}
        findings += _findings(plan, alike, accepted, occupied)
    for index, entry in enumerate(entries):
        changed = {change.host for change in causes.get((entry.change, entry.old, entry.new), ())}
        if changed.isdisjoint(entry.hosts):
            message = f"the acknowledgement of `{entry.change}` matches no change"
            at = plan.fleet.locate("acknowledge", index)
            findings.append(ACKNOWLEDGEMENT.finding(Found(message, at, entry.hosts)))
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

    def finding(level: Level, message: str, hosts: Collection[str], remedy: str) -> Finding:
        found = on_hosts(plan, message, hosts, remedy=remedy, level=level)
        return RULES[first.kind].finding(found)

    busy = {c.host for c in changes if occupied is None or c.service in occupied}
    if refused := busy - accepted:
        hosts = sorted({change.host for change in changes} - accepted)
        entry = {"change": first.kind, "hosts": hosts, "old": first.old, "new": first.new}
        line = json.dumps({key: value for key, value in entry.items() if value} | {"reason": "WHY"})
        remedy = f"{remedy}, or add to `acknowledge`: {line}"
        if occupied is None:
            message = f"{what}; `up` refuses this on a host with servers: {wording.harm}"
            yield finding("warning", message, refused, remedy)
        else:
            message = f"{what}, and these hosts have servers: {wording.harm}"
            yield finding("error", message, refused, remedy)
    if allowed := busy & accepted:
        remedy = "Remove the acknowledgement after this `up`."
        yield finding("warning", f"acknowledged: {what}; {wording.harm}", allowed, remedy)
    if first.kind == "rename" and not refused:
        message = f"{what}, which nova-compute refuses while it has its old identity"
        yield HOST_RENAMED.finding(on_hosts(plan, message, [first.host], "service"))


def between_plans(change: Change) -> list[Finding]:
    """What `up` would ask Nova about, if the old plan is what is deployed."""
    old, new = change.old, change.new
    held = [
        LiveAggregate(planned.name, "", planned.zone, planned.metadata, frozenset(planned.members))
        for planned in old.aggregates.values()
    ]
    running = {host.service for host in old.hosts.values() if host.runs_compute}
    zones = (zone for zone in zone_changes(new, held) if zone.member in running)
    changes = with_aggregate_changes(new, guarded_changes(*change.deployed), zones, ())
    return guard(new, changes, None)
