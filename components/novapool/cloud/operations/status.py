"""How what runs differs from what was deployed and from the fleet's files. It changes nothing."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from novapool.cloud.operations import services
from novapool.cloud.operations.domains import difference
from novapool.cloud.operations.lock import Lock
from novapool.cloud.operations.site import LiveHost, Site
from novapool.cpu.flags import listing, names
from novapool.plan import Finding, Severity
from novapool.plan.findings import name_some
from novapool.plan.migration import HostKind, kind_of
from novapool.plan.migration.versions import numbers
from novapool.render.labels import LIBVIRT, NOVA_COMPUTE

_ERROR, _WARNING, _INFO = Severity.ERROR, Severity.WARNING, Severity.INFO
_RULES = {
    "pod-unready": (_ERROR, "See `kubectl describe pod`."),
    "service-down": (_ERROR, "See nova-compute's log."),
    "host-undeployed": (_WARNING, "Run `pulumi up`."),
    "host-unlisted": (_WARNING, "The next `pulumi up` removes them."),
    "node-missing": (_WARNING, ""),
    "node-not-ready": (_WARNING, ""),
    "pods-outdated": (_WARNING, "`novapool rollout` replaces them."),
    "pods-rolling": (_WARNING, "Kubernetes replaces them as the pool's other pods become ready."),
    "host-unregistered": (_WARNING, "See nova-compute's log; then `pulumi up` adds them."),
    "rollout-unfinished": (_WARNING, "Unless it is running, resume `novapool rollout --drain`."),
    "facts-stale": (_WARNING, "Run `novapool discover`."),
    "host-unread": (_WARNING, "Their facts and their guests were not checked."),
    "guest-cpu-older": (_WARNING, "A hard reboot renews them. Until then, list it in `earlier`."),
    "host-drained": (_INFO, "`novapool drain --undo HOST` enables them."),
    "service-disabled": (_INFO, ""),
    "host-maintenance": (_INFO, ""),
    "migration-in-flight": (_INFO, ""),
    "locked": (_INFO, ""),
}


class OlderGuest(NamedTuple):
    server: str
    name: str
    host: str
    cpu: str


@dataclass
class Status:
    hosts: Mapping[str, LiveHost]
    stale: dict[str, list[str]] = field(default_factory=dict)
    older_guests: list[OlderGuest] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    @property
    def outdated(self) -> dict[str, list[str]]:
        return {
            part: [n for n, h in self.hosts.items() if part in h.pods and h.pods[part].outdated]
            for part in (LIBVIRT, NOVA_COMPUTE)
        }

    @property
    def unregistered(self) -> list[str]:
        return [name for name, host in self.hosts.items() if _is_unregistered(host)]


def read_status(site: Site) -> Status:
    plan, status = site.plan, Status(site.hosts())
    causes: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, listed in plan.hosts.items():
        if name not in status.hosts:
            causes["node-missing", "hosts have no Node, or another fleet's"].append(name)
        elif listed.managed and not status.hosts[name].pods:
            causes["host-undeployed", "hosts of the fleet file are not deployed"].append(name)
    if holder := Lock(site.cluster, plan.fleet).holder():
        causes["locked", f"{holder} is running, or was killed"] = []

    alive = [host for host in status.hosts.values() if host.node.ready]
    profiles, unread = site.profiles(alive)
    domains, unlisted = site.domains([host for host in alive if host.name in profiles])
    migrating = site.nova.migrating()
    for name, host in status.hosts.items():
        for cause in _conditions(host):
            causes[cause].append(name)
        if host.service_name in migrating:
            causes["migration-in-flight", "guests are migrating from or to these hosts"].append(
                name
            )
        if why := unread.get(name) or unlisted.get(name):
            causes["host-unread", f"libvirt was not read: {why}"].append(name)
        if name not in plan.hosts:
            causes["host-unlisted", "deployed hosts are not in the fleet file"].append(name)
            continue
        recorded = kind_of(plan, name)
        live = profiles[name].kind if site.limits and name in profiles else recorded
        if changes := staleness(recorded, live._replace(kernel=host.node.kernel or live.kernel)):
            status.stale[name] = changes
            causes["facts-stale", f"the facts are stale: {'; '.join(changes)}"].append(name)

    older = {
        (name, key): cpu
        for name, guests in domains.items()
        for key, domain in guests.items()
        if (cpu := difference(domain, profiles[name].kind.guests[0], profiles[name].kind.cpu))
    }
    holders = {name: status.hosts[name] for name, _ in older}
    called = {s.id: s.name for each in site.servers(holders.values()).values() for s in each}
    status.older_guests = [
        OlderGuest(key, called.get(key, ""), name, cpu)
        for (name, key), cpu in sorted(older.items())
    ]
    for cpu in sorted(set(older.values())):
        guests = [each for each in status.older_guests if each.cpu == cpu]
        servers = name_some((f"{each.name} ({each.server})".lstrip() for each in guests), 5)
        causes["guest-cpu-older", f"guests carry {cpu}: {servers}"] = sorted(
            {g.host for g in guests}
        )

    for rule, (severity, remedy) in _RULES.items():
        status.findings += (
            Finding(rule, severity, message, tuple(hosts), remedy=remedy)
            for (cause, message), hosts in causes.items()
            if cause == rule
        )
    return status


def _conditions(host: LiveHost) -> Iterator[tuple[str, str]]:
    """Rules and messages, from the host's pods and its service."""
    service, expected = host.service, host.node.ready and not host.maintenance
    if host.maintenance:
        yield "host-maintenance", "hosts are marked `maintenance`"
    elif not host.node.ready:
        yield "node-not-ready", "Nodes are NotReady"
    for component, pod in host.pods.items():
        if pod.outdated:
            rule = "pods-outdated" if pod.on_delete else "pods-rolling"
            yield rule, f"hosts run an old revision of {pod.daemon_set}"
        if pod.problem and expected:
            yield "pod-unready", f"{component}: {pod.problem}"
    if service is None:
        if _is_unregistered(host):
            yield "host-unregistered", "hosts have no service in Nova"
        return
    if not service.up and expected:
        yield "service-down", "Nova takes nova-compute to be down"
    if services.mark_of(host) == services.ROLLING:
        yield "rollout-unfinished", "a rollout has disabled these hosts"
    elif services.mark_of(host):
        yield "host-drained", "`novapool drain` has disabled these hosts"
    elif not service.enabled:
        yield "service-disabled", f"services are disabled: {service.reason or 'no reason given'}"


def _is_unregistered(host: LiveHost) -> bool:
    """A host that runs only libvirt is not meant to have a service yet."""
    return not host.service and list(host.pods) != [LIBVIRT]


def staleness(recorded: HostKind, live: HostKind) -> list[str]:
    """What the hosts file has wrong or lacks, in words that equal hosts share."""
    old, new, found = recorded.cpu, live.cpu, []
    if old is None:
        return ["no CPU is recorded"]
    if new and old.signature and old.group_name != new.group_name:
        found.append(f"CPU {old.group_name} -> {new.group_name}")
    elif new:
        views = (old.own, new.own), (old.offered, new.offered)
        lost = {flag for a, b in views for flag in names(a.sure & ~b.possible)}
        gained = {flag for a, b in views for flag in names(b.sure & ~a.possible)}
        found += [f"the CPU has lost {listing(lost)}"] if lost else []
        found += [f"the CPU has gained {listing(gained)}"] if gained else []
        if new.host_model and not old.host_model:
            found.append("what KVM offers is not recorded")
    microcodes = [None if k.microcode is None else hex(k.microcode) for k in (recorded, live)]
    for what, before, now, same in (
        ("libvirt", recorded.libvirt, live.libvirt, numbers),
        ("QEMU", recorded.qemu, live.qemu, numbers),
        ("kernel", recorded.kernel, live.kernel, str),
        ("microcode", microcodes[0], microcodes[1], str),
    ):
        if now and same(before) != same(now):
            found.append(f"{what} {before or '(none)'} -> {now}")
    return found
