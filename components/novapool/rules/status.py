"""Rules on how what runs differs from what was deployed, and from the fleet's files."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from novapool.base.data import grouped
from novapool.base.versions import parse_version
from novapool.base.words import name_some
from novapool.cpu.flags import listing, names
from novapool.node.enrol import JOINING
from novapool.node.layout import QEMU_ID
from novapool.plan import Plan
from novapool.plan.migration import HostKind, kind_of
from novapool.render.labels import LIBVIRT, NOVA_COMPUTE
from novapool.rules import network, update
from novapool.rules.catalogue import judge
from novapool.rules.model import Finding, Found, firm_rule, gravest_first
from novapool.snapshot import (
    DRAINED,
    GUESTS_LOST,
    NO_AGENT,
    RESTARTING,
    ROLLING,
    LiveHost,
    Snapshot,
)
from novapool.snapshot.domains import Domain, difference
from novapool.snapshot.pods import by_cause

_MIGRATE = (
    "Once `novapool rollout` has replaced the outdated libvirt pods, live-migrate them, as "
    "`novapool drain HOST` does. A hard reboot serves too."
)


class OlderGuest(NamedTuple):
    server: str
    name: str
    host: str
    cpu: str


class Guest(NamedTuple):
    server: str
    name: str
    host: str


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
    for what, before, now, same in (
        ("libvirt", recorded.libvirt, live.libvirt, parse_version),
        ("QEMU", recorded.qemu, live.qemu, parse_version),
        ("kernel", recorded.kernel, live.kernel, str),
        ("microcode", recorded.microcode, live.microcode, str),
    ):
        if now and same(before) != same(now):
            found.append(f"{what} {before or '(none)'} -> {now}")
    return found


@dataclass(frozen=True)
class Status:
    plan: Plan
    snapshot: Snapshot

    @cached_property
    def findings(self) -> list[Finding]:
        agents = self.snapshot.agents
        faults = {
            name: fault
            for name, host in self.snapshot.hosts.items()
            if host.service and host.is_expected
            if (fault := agents.fault_in(self.plan, host.pool, host.service_name))
        }
        found = (*network.fault_findings(faults, "error"), *network.unread(agents.unread))
        return gravest_first([*found, *judge("status", self)])

    @property
    def outdated(self) -> dict[str, list[str]]:
        hosts = self.snapshot.hosts
        return {
            part: [n for n, host in hosts.items() if part in host.pods and host.pods[part].outdated]
            for part in (LIBVIRT, NOVA_COMPUTE)
        }

    @property
    def unregistered(self) -> list[str]:
        # A host that runs only libvirt is not meant to have a service yet.
        hosts = self.snapshot.hosts
        return [n for n, host in hosts.items() if not host.service and [*host.pods] != [LIBVIRT]]

    @cached_property
    def stale(self) -> dict[str, list[str]]:
        snapshot, found = self.snapshot, {}
        for name in sorted(snapshot.hosts.keys() & self.plan.hosts.keys()):
            recorded, profile = kind_of(self.plan, name), snapshot.profiles.get(name)
            live = profile.kind if profile and snapshot.has_libvirt else recorded
            live = live._replace(kernel=snapshot.hosts[name].node.kernel or live.kernel)
            if changes := staleness(recorded, live):
                found[name] = changes
        return found

    @cached_property
    def older_guests(self) -> list[OlderGuest]:
        kinds = {host: profile.kind for host, profile in self.snapshot.profiles.items()}
        return [
            OlderGuest(*guest, cpu)
            for guest, domain in self._guests
            if (cpu := difference(domain, kinds[guest.host].guests[0], kinds[guest.host].cpu))
        ]

    @property
    def older_image_guests(self) -> list[Guest]:
        return self._in_our_pods(lambda domain: domain.from_older_image)

    @property
    def unconfined_guests(self) -> list[Guest]:
        return self._in_our_pods(lambda domain: domain.user not in (None, QEMU_ID))

    def _in_our_pods(self, chosen: Callable[[Domain], bool]) -> list[Guest]:
        """Another deployment's pods have their own user, and their own ways with images."""
        hosts = self.snapshot.hosts
        return [g for g, domain in self._guests if hosts[g.host].libvirt and chosen(domain)]

    @cached_property
    def _guests(self) -> list[tuple[Guest, Domain]]:
        called = {s.id: s.name for servers in self.snapshot.servers.values() for s in servers}
        return [
            (Guest(server, called.get(server, ""), host), domain)
            for host, domains in sorted(self.snapshot.domains.items())
            for server, domain in sorted(domains.items())
        ]

    def where(self, message: str, holds: Callable[[LiveHost], object]) -> list[Found]:
        return _found(message, [n for n, host in self.snapshot.hosts.items() if holds(host)])


def _found(message: str, hosts: Iterable[str]) -> list[Found]:
    return [Found(message, None, members)] if (members := set(hosts)) else []


def _by_message(messages: Iterable[tuple[str, str]]) -> list[Found]:
    """From pairs of a message and a host."""
    return [Found(message, None, hosts) for message, hosts in grouped(messages).items()]


def _about(message: str, guests: Sequence[Guest | OlderGuest]) -> list[Found]:
    servers = name_some((f"{guest.name} ({guest.server})".lstrip() for guest in guests), 5)
    return _found(f"{message}: {servers}", (guest.host for guest in guests))


def _outdated(status: Status, *, by_hand: bool) -> list[Found]:
    return _by_message(
        (f"hosts run an old revision of {pod.daemon_set}", name)
        for name, host in status.snapshot.hosts.items()
        for pod in host.pods.values()
        if pod.outdated and (pod.on_delete and not pod.paced) == by_hand
    )


@firm_rule("pod-unready", "error", remedy="See `kubectl describe pod`.")
def pod_unready(status: Status) -> Iterator[Found]:
    """A host takes and gives up guests only while both its pods are ready."""
    expected = {h.node.name: h for h in status.snapshot.hosts.values() if h.is_expected}
    for part in (LIBVIRT, NOVA_COMPUTE):
        pods = {node: host.pods[part] for node, host in expected.items() if part in host.pods}
        for cause, nodes in by_cause({n: pod.problem for n, pod in pods.items() if pod.problem}):
            yield Found(f"{part}: {cause}", None, [expected[node].name for node in nodes])


@firm_rule("service-down", "error", remedy="See nova-compute's log.")
def service_down(status: Status) -> Iterable[Found]:
    """Nova manages no guest on a host whose nova-compute has stopped reporting."""
    return status.where("Nova takes nova-compute to be down", lambda h: h.is_expected and h.is_dead)


@firm_rule("host-undeployed", "warning", remedy="Run `pulumi up`.")
def host_undeployed(status: Status) -> Iterable[Found]:
    """The fleet file is ahead of the cluster."""
    managed = {name for name, host in status.plan.hosts.items() if host.managed}
    message = "hosts of the fleet file are not deployed"
    return status.where(message, lambda host: host.name in managed and not host.pods)


@firm_rule("host-unlisted", "warning", remedy="The next `pulumi up` removes them.")
def host_unlisted(status: Status) -> Iterable[Found]:
    """Hosts still run the fleet's pods after they have left its file."""
    unlisted = status.snapshot.hosts.keys() - status.plan.hosts.keys()
    return _found("deployed hosts are not in the fleet file", unlisted)


@update.node_missing.rule.check
def node_missing(status: Status) -> Iterable[Found]:
    missing = status.plan.hosts.keys() - status.snapshot.hosts.keys()
    return _found("hosts have no Node, or another fleet's", missing)


@update.node_not_ready.rule.check
def node_not_ready(status: Status) -> Iterable[Found]:
    return status.where("Nodes are NotReady", lambda h: not (h.node.ready or h.maintenance))


@update.host_maintenance.rule.check
def host_maintenance(status: Status) -> Iterator[Found]:
    if hosts := [name for name, host in status.snapshot.hosts.items() if host.maintenance]:
        yield Found("hosts are marked `maintenance`", None, hosts, level="info")


@firm_rule("pods-outdated", "warning", remedy="`novapool rollout` replaces them.")
def pods_outdated(status: Status) -> Iterable[Found]:
    """`up` replaces no libvirt pod, and none of a pool whose `rollout.strategy` is `OnDelete`."""
    return _outdated(status, by_hand=True)


@firm_rule("pods-rolling", "warning", remedy="Unless `pulumi up` is running, run it again.")
def pods_rolling(status: Status) -> Iterable[Found]:
    """An `up` has not reached every host."""
    return _outdated(status, by_hand=False)


@firm_rule(
    "host-unregistered", "warning", remedy="See nova-compute's log; then `pulumi up` adds them."
)
def host_unregistered(status: Status) -> Iterable[Found]:
    """A host whose nova-compute has never started is in no aggregate."""
    return _found("hosts have no service in Nova", status.unregistered)


@firm_rule(
    "rollout-unfinished",
    "warning",
    remedy="Unless it is running, resume the `pulumi up` or the `novapool rollout`.",
)
def rollout_unfinished(status: Status) -> Iterable[Found]:
    """A rollout that stops leaves its present hosts disabled."""
    marks = (RESTARTING, ROLLING, GUESTS_LOST)
    return status.where("a rollout has disabled these hosts", lambda host: host.mark in marks)


@firm_rule("host-joining", "warning", remedy="Run `pulumi up`, which enables them.")
def host_joining(status: Status) -> Iterable[Found]:
    """One guest on a host locks it out of its zone."""
    message = "`pulumi up` has disabled these hosts until they are in their zone and pool"
    return status.where(message, lambda host: host.mark == JOINING)


@firm_rule("facts-stale", "warning", remedy="Run `novapool discover`.")
def facts_stale(status: Status) -> Iterable[Found]:
    """Every verdict on a file rests on the facts in it."""
    return _by_message((f"the facts are stale: {'; '.join(s)}", h) for h, s in status.stale.items())


@firm_rule("host-unread", "error", remedy="See the log of their libvirt pods.")
def host_unread(status: Status) -> Iterable[Found]:
    """Only libvirt knows a host's CPU and its guests' CPUs. A drain stops without them."""
    remedy = "Their facts and their guests were not checked."
    for why, hosts in grouped((why, host) for host, why in status.snapshot.unread.items()).items():
        yield Found(f"libvirt was not read: {why}", None, hosts, remedy=remedy, level="warning")


@firm_rule(
    "guest-cpu-older",
    "warning",
    remedy="A hard reboot renews them. Until then, list it in `earlier`.",
)
def guest_cpu_older(status: Status) -> Iterator[Found]:
    """A guest keeps the CPU that it was started with."""
    for cpu, guests in sorted(grouped((g.cpu, g) for g in status.older_guests).items()):
        yield from _about(f"guests carry {cpu}", guests)


@firm_rule("guest-image-older", "warning", remedy=_MIGRATE)
def guest_image_older(status: Status) -> Iterable[Found]:
    """A guest keeps its QEMU when the libvirt pod is replaced."""
    message = (
        "guests run the QEMU of an earlier image than their pod's, and can load no further driver "
        "once the kubelet has deleted that"
    )
    return _about(message, status.older_image_guests)


@firm_rule("guest-unconfined", "warning", remedy=_MIGRATE)
def guest_unconfined(status: Status) -> Iterable[Found]:
    """A guest keeps the user and the confinement that it was started with."""
    message = (
        "guests that an older libvirt pod started run unconfined as Nova's user, with a console "
        "log that has no limit"
    )
    return _about(message, status.unconfined_guests)


@firm_rule(
    "image-mixed",
    "warning",
    remedy="Name one of the digests in the fleet file, after the tag and `@`.",
)
def image_mixed(status: Status) -> Iterator[Found]:
    """Hosts that pulled one tag at different times can run different builds."""
    tags: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for host in status.snapshot.hosts.values():
        for image in (pod.image for pod in host.pods.values()):
            if image and image.digest and "@" not in image.name:
                tags[image.name][image.digest].add(host.name)
    for tag, builds in tags.items():
        usual, *others = sorted(builds, key=lambda digest: (-len(builds[digest]), digest))
        places = (f"{d} on {name_some(sorted(builds[d]), 3)}" for d in (usual, *others))
        message = f"pods run {len(builds)} builds of {tag}: {'; '.join(places)}"
        yield from _found(message, (name for digest in others for name in builds[digest]))


@firm_rule(
    "host-held", "warning", remedy="Once Neutron has their agents, `pulumi up` enables them."
)
def host_held(status: Status) -> Iterable[Found]:
    """Every build would fail on a host without a Neutron agent."""
    message = "`pulumi up` has disabled these hosts, for want of a Neutron agent"
    return status.where(message, lambda host: host.mark == NO_AGENT)


@firm_rule("host-drained", "info", remedy="`novapool drain --undo HOST` enables them.")
def host_drained(status: Status) -> Iterable[Found]:
    """A drained host stays disabled."""
    return status.where("`novapool drain` has disabled these hosts", lambda h: h.mark == DRAINED)


@firm_rule("service-disabled", "info", remedy="Whoever disabled them has to enable them.")
def service_disabled(status: Status) -> Iterable[Found]:
    """novapool never enables a service that someone else has disabled."""
    return _by_message(
        (f"services are disabled: {host.service.reason or 'no reason given'}", name)
        for name, host in status.snapshot.hosts.items()
        if host.service and not (host.service.enabled or host.mark)
    )


@firm_rule("migration-in-flight", "info", remedy="Restart none of their pods until it has ended.")
def migration_in_flight(status: Status) -> Iterable[Found]:
    """A restart of either host's pods breaks a migration."""
    message = "guests are migrating from or to these hosts"
    return status.where(message, lambda host: host.service_name in status.snapshot.migrating)


@firm_rule("locked", "error", remedy="Wait for it, or interrupt it: it can be resumed.")
def locked(status: Status) -> Iterator[Found]:
    """One `up`, drain or rollout runs at a time in a fleet."""
    if holder := status.snapshot.lock_holder:
        yield Found(f"{holder} is running, or was killed", level="info")
