"""How what runs differs from what was deployed and from the fleet's files. It changes nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from novapool.base.versions import parse_version
from novapool.base.words import name_some
from novapool.cloud.network_agents import fault_findings
from novapool.cloud.nova_admin import NO_AGENT, ROLLING
from novapool.cloud.pod_faults import by_cause
from novapool.cpu.flags import listing, names
from novapool.node.layout import QEMU_ID
from novapool.operations import services
from novapool.operations.domains import Domain, difference
from novapool.operations.lock import Lock
from novapool.operations.site import LiveHost, Site
from novapool.plan import Finding, Severity
from novapool.plan.migration import HostKind, kind_of
from novapool.render.labels import LIBVIRT, NOVA_COMPUTE

Causes = dict[tuple[str, str], list[str]]
"""Hosts, by rule and message."""

_ERROR, _WARNING, _INFO = Severity.ERROR, Severity.WARNING, Severity.INFO
_MIGRATE = (
    "Once `novapool rollout` has replaced the outdated libvirt pods, live-migrate them, as "
    "`novapool drain HOST` does. A hard reboot serves too."
)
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
    "guest-image-older": (_WARNING, _MIGRATE),
    "guest-unconfined": (_WARNING, _MIGRATE),
    "image-mixed": (_WARNING, "Name one of the digests in the fleet file, after the tag and `@`."),
    "host-held": (_WARNING, "Once Neutron has their agents, `pulumi up` enables them."),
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


class Guest(NamedTuple):
    server: str
    name: str
    host: str


@dataclass
class Status:
    hosts: Mapping[str, LiveHost]
    stale: dict[str, list[str]] = field(default_factory=dict)
    older_guests: list[OlderGuest] = field(default_factory=list)
    older_image_guests: list[Guest] = field(default_factory=list)
    unconfined_guests: list[Guest] = field(default_factory=list)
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
    causes: Causes = defaultdict(list)
    for name, listed in plan.hosts.items():
        if name not in status.hosts:
            causes["node-missing", "hosts have no Node, or another fleet's"].append(name)
        elif listed.managed and not status.hosts[name].pods:
            causes["host-undeployed", "hosts of the fleet file are not deployed"].append(name)
    if holder := Lock(site.cluster, plan.fleet).holder():
        causes["locked", f"{holder} is running, or was killed"] = []
    causes |= _pod_problems(status.hosts)
    causes |= _mixed_images(status.hosts)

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
    # Another deployment's pods have their own user, and their own ways with images.
    ours = {name: guests for name, guests in domains.items() if status.hosts[name].libvirt}
    older_image = _guests(ours, lambda domain: domain.from_older_image)
    unconfined = _guests(ours, lambda domain: domain.user not in (None, QEMU_ID))
    holders = {name: status.hosts[name] for name, _ in (*older, *older_image, *unconfined)}
    called = {s.id: s.name for each in site.servers(holders.values()).values() for s in each}
    status.older_guests = [
        OlderGuest(key, called.get(key, ""), name, cpu)
        for (name, key), cpu in sorted(older.items())
    ]
    status.older_image_guests = [Guest(key, called.get(key, ""), on) for on, key in older_image]
    status.unconfined_guests = [Guest(key, called.get(key, ""), on) for on, key in unconfined]
    for cpu in sorted(set(older.values())):
        carriers = [each for each in status.older_guests if each.cpu == cpu]
        causes |= _about("guest-cpu-older", f"guests carry {cpu}", carriers)
    causes |= _about(
        "guest-image-older",
        "guests run the QEMU of an earlier image than their pod's, and can load no further driver "
        "once the kubelet has deleted that",
        status.older_image_guests,
    )
    causes |= _about(
        "guest-unconfined",
        "guests that an older libvirt pod started run unconfined as Nova's user, with a console "
        "log that has no limit",
        status.unconfined_guests,
    )

    status.findings += _network(site, status.hosts)
    for rule, (severity, remedy) in _RULES.items():
        status.findings += (
            Finding(rule, severity, message, tuple(hosts), remedy=remedy)
            for (cause, message), hosts in causes.items()
            if cause == rule
        )
    return status


def _is_expected(host: LiveHost) -> bool:
    return host.node.ready and not host.maintenance


def _network(site: Site, hosts: Mapping[str, LiveHost]) -> Iterator[Finding]:
    agents = site.agents()
    faults = {
        name: fault
        for name, host in hosts.items()
        if host.service and _is_expected(host)
        if (fault := agents.fault_in(site.plan, host.pool, host.service_name))
    }
    yield from fault_findings(faults, _ERROR)
    yield from agents.unread_finding()


def _pod_problems(hosts: Mapping[str, LiveHost]) -> Causes:
    expected = {host.node.name: host for host in hosts.values() if _is_expected(host)}
    found = {}
    for part in (LIBVIRT, NOVA_COMPUTE):
        pods = {node: host.pods[part] for node, host in expected.items() if part in host.pods}
        for cause, nodes in by_cause({n: pod.problem for n, pod in pods.items() if pod.problem}):
            found["pod-unready", f"{part}: {cause}"] = [expected[node].name for node in nodes]
    return found


def _mixed_images(hosts: Mapping[str, LiveHost]) -> Causes:
    """The hosts of a finding are those that lack the most common build."""
    tags: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for host in hosts.values():
        for image in (pod.image for pod in host.pods.values()):
            if image and image.digest and "@" not in image.name:
                tags[image.name][image.digest].add(host.name)
    found = {}
    for tag, builds in tags.items():
        usual, *others = sorted(builds, key=lambda digest: (-len(builds[digest]), digest))
        if others:
            each = (f"{d} on {name_some(sorted(builds[d]), 3)}" for d in (usual, *others))
            message = f"pods run {len(builds)} builds of {tag}: {'; '.join(each)}"
            found["image-mixed", message] = sorted(name for d in others for name in builds[d])
    return found


def _guests(
    domains: Mapping[str, Mapping[str, Domain]], chosen: Callable[[Domain], bool]
) -> list[tuple[str, str]]:
    """As host and server."""
    return sorted((on, key) for on in domains for key, each in domains[on].items() if chosen(each))


def _about(rule: str, message: str, guests: Sequence[Guest | OlderGuest]) -> Causes:
    servers = name_some((f"{each.name} ({each.server})".lstrip() for each in guests), 5)
    return {(rule, f"{message}: {servers}"): sorted({g.host for g in guests})} if guests else {}


def _conditions(host: LiveHost) -> Iterator[tuple[str, str]]:
    """Rules and messages, from the host's pods and its service."""
    service, expected = host.service, _is_expected(host)
    if host.maintenance:
        yield "host-maintenance", "hosts are marked `maintenance`"
    elif not host.node.ready:
        yield "node-not-ready", "Nodes are NotReady"
    for pod in host.pods.values():
        if pod.outdated:
            rule = "pods-outdated" if pod.on_delete else "pods-rolling"
            yield rule, f"hosts run an old revision of {pod.daemon_set}"
    if service is None:
        if _is_unregistered(host):
            yield "host-unregistered", "hosts have no service in Nova"
        return
    if not service.up and expected:
        yield "service-down", "Nova takes nova-compute to be down"
    if services.mark_of(host) == ROLLING:
        yield "rollout-unfinished", "a rollout has disabled these hosts"
    elif services.mark_of(host) == NO_AGENT:
        yield "host-held", "`pulumi up` has disabled these hosts, for want of a Neutron agent"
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
        ("libvirt", recorded.libvirt, live.libvirt, parse_version),
        ("QEMU", recorded.qemu, live.qemu, parse_version),
        ("kernel", recorded.kernel, live.kernel, str),
        ("microcode", microcodes[0], microcodes[1], str),
    ):
        if now and same(before) != same(now):
            found.append(f"{what} {before or '(none)'} -> {now}")
    return found
