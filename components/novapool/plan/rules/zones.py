"""Rules on availability zones."""

from collections import defaultdict
from collections.abc import Iterator

from novapool.plan.findings import Finding
from novapool.plan.model import Plan
from novapool.plan.names import aggregate_name
from novapool.plan.rules.rule import error, rule, warning


@rule("zone-missing", remedy="Label the hosts.")
def zone_missing(plan: Plan) -> Iterator[Finding]:
    """One guest on a host without a zone locks that host out of every zone."""
    label = plan.fleet.spec.zones.label
    hosts = [host.name for host in plan.hosts.values() if host.zone is None and host.runs_compute]
    if hosts and label:
        at = plan.fleet.locate("hosts", hosts[0], "labels")
        yield error(f"hosts have no label {label!r}, and so no zone", at, hosts)
    elif hosts and plan.zones:
        at, remedy = plan.fleet.locate("hosts", hosts[0]), "Add them to one while they are empty."
        yield warning("hosts are in no aggregate that has a zone", at, hosts, remedy=remedy)


@rule("zone-name", remedy="Choose another name.", waivable=False)
def zone_name(plan: Plan) -> Iterator[Finding]:
    """Nova refuses some zone names, and gives others a meaning of its own."""
    longest = 255 - len(aggregate_name(plan.fleet.name, "zone", ""))
    label = plan.fleet.spec.zones.label
    spellings: dict[str, list[str]] = defaultdict(list)
    for zone, hosts in plan.zones.items():
        at = plan.fleet.locate(*(("hosts", hosts[0], "labels", label) if label else ("zones",)))
        if ":" in zone or zone != zone.strip() or not zone.isprintable() or len(zone) > longest:
            remedy = f"Use up to {longest} printable characters, without `:` or outer spaces."
            yield error(f"Nova refuses the zone name {zone!r}", at, hosts, remedy=remedy)
        elif zone in ("nova", "internal"):
            message = f"Nova also shows services that are in no zone under the name {zone!r}"
            yield warning(message, at, hosts)
        for other in spellings[zone.casefold()]:
            message = f"zones {other!r} and {zone!r} are one name to Nova's database"
            yield error(message, at, hosts, remedy="Spell them alike, or wholly apart.")
        spellings[zone.casefold()].append(zone)


@rule(
    "zone-unstable",
    remedy="Add the output of `virsh capabilities` to the hosts' `cpu`, or pin a group by "
    "`match` or `hosts`.",
)
def zone_unstable(plan: Plan) -> Iterator[Finding]:
    """A zone named after CPU flags is renamed by a microcode or kernel patch, which Nova refuses
    on a host with guests."""
    spec = plan.fleet.spec
    if spec.zones.by != "cpu":
        return
    for zone, members in plan.zones.items():
        pin = spec.groups.get(zone)
        hosts = [
            name
            for name in members
            if (cpu := plan.hosts[name].cpu)
            and cpu.grouped_by_features
            and (pin is None or cpu.group_name in pin.cpus)
        ]
        if hosts:
            message = (
                f"zone {zone} depends on these hosts' CPU features, because their facts hold no "
                "family, model and stepping"
            )
            yield warning(message, plan.fleet.locate("hosts", hosts[0], "cpu"), hosts)


@rule("host-facts", remedy="Save `virsh capabilities` and `virsh domcapabilities` as their `cpu`.")
def host_facts(plan: Plan) -> Iterator[Finding]:
    """Without a description of its CPU, a host has no CPU group and every verdict is unknown."""
    unread = [host for host in plan.hosts.values() if host.cpu is None]
    for runs_compute, consequence in (
        (True, "nothing is known about their start-up or migration"),
        (False, "they have no zone and run libvirt only, without nova-compute"),
    ):
        if hosts := [host.name for host in unread if host.runs_compute is runs_compute]:
            at = plan.fleet.locate("hosts", hosts[0])
            yield warning(f"hosts have no CPU facts, so {consequence}", at, hosts)


RULES = (zone_missing, zone_name, zone_unstable, host_facts)
