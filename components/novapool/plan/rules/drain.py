"""Rules on hosts whose guests have nowhere to go."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from novapool.cpu import Verdict
from novapool.fleet import Location
from novapool.fleet.features import FEATURES
from novapool.plan.findings import Finding
from novapool.plan.migration import Reason, Stuck, stuck_hosts
from novapool.plan.model import Plan
from novapool.plan.rules.grouping import clause
from novapool.plan.rules.rule import rule, warning

_REMEDIES = {
    "immovable": "Boot these guests from volumes, use another backend, or plan for downtime.",
    "alone": "Add a second host to the zone, or plan for downtime.",
    "cpu": "Add a host with the same CPU, or choose a model that others run: `novapool baseline`.",
    "earlier": "Hard-reboot the older guests (`virsh dumpxml` shows a guest's CPU), then remove "
    "the entry from `earlier`.",
    "nova-precheck": "Set `skip_cpu_compare_on_dest: true`, or use a named model.",
    "qemu-certificate": "Set `libvirt.qemu_certificate: node` until all hosts are managed.",
    "storage": "Give a second host in the zone the same `images`.",
    "version": "Bring another host in the zone to the same versions.",
}
_SETTINGS = {
    "immovable": "images",
    "storage": "images",
    "cpu": "vcpu_type",
    "earlier": "earlier",
    "nova-precheck": "skip_cpu_compare_on_dest",
    "cell": "cell",
    "machine-type": "machine_type",
}


@rule("host-undrainable", remedy="`novapool why FLEET HOST` lists what blocks each destination.")
def host_undrainable(plan: Plan) -> Iterator[Finding]:
    """A host whose guests can live-migrate nowhere cannot be patched or repaired without stopping
    them."""
    causes = defaultdict[str, list[Stuck]](list)
    for stuck in stuck_hosts(plan):
        if stuck.verdict is Verdict.blocked:
            causes[_cause(stuck)].append(stuck)
    for cause, alike in causes.items():
        lacked = {_reason(each).missing if each.migration else () for each in alike}
        if cause == "immovable":
            on = " or ".join(sorted({stuck.kind.storage.disks.backend.title for stuck in alike}))
            why = f"their guests' disks are on {on}, which Nova can neither live- nor cold-migrate"
        elif cause == "alone":
            why = "no other host runs nova-compute in their zone"
        else:
            why = _example(alike[0])
        if cause == "earlier":
            why = f"guests from the earlier setting {alike[0].guest} are stuck; {why}"
        yield warning(
            f"hosts cannot be drained: {why}",
            _locate(plan, alike[0], cause),
            _hosts(alike),
            missing=lacked.pop() if len(lacked) == 1 and cause != "immovable" else (),
            remedy=_REMEDIES.get(cause, ""),
        )


@rule("host-drain-unknown", remedy="Add the facts that the named command shows.")
def host_drain_unknown(plan: Plan) -> Iterator[Finding]:
    """The facts prove no destination for these hosts' guests, and do not rule out all of them."""
    causes = defaultdict[tuple[str, str | None], list[Stuck]](list)
    for stuck in stuck_hosts(plan):
        if stuck.verdict is Verdict.unknown:
            causes[_reason(stuck).kind, _reason(stuck).command].append(stuck)
    for alike in causes.values():
        message = f"it is not known whether hosts can be drained: {_example(alike[0])}"
        yield warning(message, plan.fleet.locate("hosts", alike[0].hosts[0]), _hosts(alike))


def _reason(stuck: Stuck) -> Reason:
    assert stuck.migration
    return (stuck.migration.blockers or stuck.migration.unknowns)[0]


def _cause(stuck: Stuck) -> str:
    if stuck.kind.storage.disks.backend.why_immovable:
        return "immovable"
    if stuck.migration is None:
        return "alone"
    return _reason(stuck).kind if stuck.guest == stuck.kind.guests[0] else "earlier"


def _example(stuck: Stuck) -> str:
    path = f"from {stuck.hosts[0]} to {stuck.nearest}, which comes nearest"
    return f"{path}, {clause(_reason(stuck).message)}"


def _hosts(alike: Sequence[Stuck]) -> list[str]:
    return [host for each in alike for host in each.hosts]


def _locate(plan: Plan, stuck: Stuck, cause: str) -> Location:
    host = stuck.hosts[0]
    if cause == "qemu-certificate":
        return plan.fleet.locate("manage_pods")
    if key := _SETTINGS.get(cause, cause if cause in FEATURES else None):
        return plan.locate_setting(plan.hosts[host].pool, key)
    return plan.fleet.locate("hosts", host)


RULES = (host_undrainable, host_drain_unknown)
