"""What the cluster and the cloud held at one moment, as plain values. `novapool.cloud` reads it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from novapool.cpu import identify
from novapool.fleet.backends import Disks
from novapool.fleet.hosts import Host, Versions
from novapool.impact.deployed import Deployed, deployed_in
from novapool.node.enrol import JOINING
from novapool.plan import HostPlan, Plan
from novapool.plan.migration import HostKind
from novapool.plan.migration.kinds import Storage, kind_for
from novapool.plan.model import FlavorPlan
from novapool.render import labels
from novapool.render.roster import Entry
from novapool.snapshot.agents import NetworkAgents
from novapool.snapshot.domains import Domain
from novapool.snapshot.occupancy import Running, ServerGroup
from novapool.snapshot.pods import DaemonPod, Json, PodImage
from novapool.snapshot.readings import Reading
from novapool.snapshot.record import Identity, Record


@dataclass(frozen=True)
class LiveNode:
    name: str
    ready: bool
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    kernel: str | None = None
    uid: str = ""
    managers: Collection[str] = ()
    """Those that have applied fields to it."""
    boot_id: str = ""
    exists: bool = True
    """False for the stand-in of a dead host's deleted Node."""

    def entry(self, fleet: str) -> Entry | None:
        return Entry.on(fleet, self.labels, self.annotations)


# These reasons for a disabled service stand in running clouds, so they may not change.
DRAINED = "novapool drain: `novapool drain --undo` enables it again"
ROLLING = "novapool rollout: enabled again when the rollout has finished this host"
NO_AGENT = "novapool up: enabled again by the first `pulumi up` after Neutron has its agent"
RESTARTING = "novapool: enabled again when its new pods are ready"
GUESTS_LOST = "novapool rollout: guests stopped with their libvirt pod; go on only with `--drain`"
MAINTAINING = "novapool maintain: enabled again when the campaign has finished this host"
EVACUATED = "novapool evacuate: `novapool drain --undo` enables it again"
MARKS = (NO_AGENT, RESTARTING, JOINING, ROLLING, MAINTAINING, GUESTS_LOST, DRAINED, EVACUATED)
"""A later mark replaces an earlier one, whose owner would enable the host too soon."""
_THEN_JOINING = "; it then still waits for `pulumi up`"


@dataclass(frozen=True)
class Service:
    id: str
    up: bool
    enabled: bool
    reason: str
    zone: str
    reported: str = field(default="", compare=False)
    """When its record last changed, as it does at each heartbeat."""

    @property
    def mark(self) -> str | None:
        """Our reason, if we disabled it."""
        reason = self.reason.removesuffix(_THEN_JOINING)
        return reason if not self.enabled and reason in MARKS else None

    @property
    def is_joining(self) -> bool:
        """Whether only `up` may enable it, whichever mark it has now."""
        return bool(self.mark and self.reason.endswith((JOINING, _THEN_JOINING)))

    def reason_for(self, mark: str) -> str:
        return mark + _THEN_JOINING * self.is_joining

    def yields_to(self, mark: str) -> bool:
        """Whether we may disable it for this reason."""
        # A service that has disabled itself would enable itself in the middle of our work.
        return self.enabled or self.lost_libvirt or self.mark in MARKS[: MARKS.index(mark)]

    @property
    def lost_libvirt(self) -> bool:
        """nova-compute has disabled itself, and enables itself when libvirt answers again."""
        return not self.enabled and self.reason.startswith("AUTO: ")


@dataclass(frozen=True)
class Server:
    id: str
    name: str
    host: str | None
    status: str
    task: str | None = None
    running: bool = True
    """Whether Nova last saw it with a QEMU process."""
    size: Mapping[str, int] = field(default_factory=dict)
    """Its flavor's, by resource class."""
    has_volumes: bool = False
    volume_backed: bool = False
    project: str | None = None
    created: str | None = None
    extra_specs: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.name} ({self.id})"


@dataclass(frozen=True)
class Room:
    """What Placement holds of one host, summed over its tree of providers."""

    capacity: Mapping[str, int]
    largest: Mapping[str, int]
    traits: Collection[str]
    claims: Mapping[str, Mapping[str, int]]
    """By consumer, which is a server or a migration."""


@dataclass(frozen=True)
class LiveAggregate:
    """An aggregate as Nova has it."""

    name: str
    uuid: str
    zone: str | None
    metadata: Mapping[str, str]
    members: frozenset[str]
    id: str = ""


@dataclass(frozen=True)
class LiveHost:
    name: str
    node: LiveNode
    service_name: str
    service: Service | None
    pool: str
    """The name of the pool whose settings come nearest to those that it runs."""
    storage: str | None
    pods: Mapping[str, DaemonPod]
    """Ours, by component, libvirt first."""
    maintenance: bool = False
    moving_to: Entry | None = None
    """What its Node is to be marked with, if another pool lists it than the one that it runs."""

    @property
    def libvirt(self) -> DaemonPod | None:
        return self.pods.get(labels.LIBVIRT)

    @property
    def own_certificate(self) -> bool:
        return bool(self.libvirt and self.libvirt.own_certificate)

    @property
    def zone(self) -> str:
        return self.service.zone if self.service else ""

    @property
    def mark(self) -> str | None:
        return self.service.mark if self.service else None

    @property
    def is_expected(self) -> bool:
        return self.node.ready and not self.maintenance

    @property
    def is_dead(self) -> bool:
        return not self.node.ready or bool(self.service and not self.service.up)

    @property
    def is_in_dead_cell(self) -> bool:
        """Nova then gives its service without an id, and none of its servers."""
        return bool(self.service and not self.service.id)


@dataclass(frozen=True)
class Profile:
    """All that a verdict needs to know of a host."""

    kind: HostKind
    machine_types: frozenset[str] = frozenset()
    """Empty if libvirt was not asked."""


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """A command reads the parts that it needs, and the others stay empty."""

    site: Identity = field(default_factory=Identity)
    """Of the halves that were read."""
    has_cluster: bool = False
    nodes: Mapping[str, LiveNode] = field(default_factory=dict)
    deployed: Deployed = field(default_factory=lambda: Deployed({}, {}))
    daemon_sets: Sequence[Json] = ()
    revisions: Sequence[Json] = ()
    rosters: Mapping[str, Entry] = field(default_factory=dict)
    record: Record = field(default_factory=Record)
    namespace_labels: Mapping[str, str] | None = None
    """None if the fleet's namespace does not exist."""
    foreign_pods: Collection[tuple[str, str]] = ()
    """The Node and the owner of each libvirt or nova-compute pod of another deployment."""
    libvirt_images: Collection[PodImage] = ()
    live_fleets: Collection[str] = ()
    """Of the other fleets whose labels are on our hosts' Nodes, those that have DaemonSets."""
    has_cert_manager: bool = False
    issuer_is_ready: bool | None = None
    """None if the fleet's issuer does not exist."""
    lock_holder: str | None = None

    # These go by Nova's names for the hosts.
    has_cloud: bool = False
    cloud_owners: Sequence[str] = ()
    aggregates: Sequence[LiveAggregate] = ()
    flavors: Mapping[str, FlavorPlan] = field(default_factory=dict)
    services: Mapping[str, Service] = field(default_factory=dict)
    providers: Mapping[str, str] = field(default_factory=dict)
    """The name of each host's Placement provider."""
    providers_by_aggregate: Mapping[str, Collection[str]] = field(default_factory=dict)
    empty: Collection[str] = ()
    """The hosts that are proven to hold no server."""
    migrating: Collection[str] = ()
    in_flight: Collection[str] = ()
    """The migrating servers, of which libvirt has a copy at each end."""
    rooms: Mapping[str, Room] = field(default_factory=dict)
    """For the hosts that the scheduler can choose."""
    groups: Mapping[str, ServerGroup] = field(default_factory=dict)
    group_members: Mapping[str, Sequence[str]] = field(default_factory=dict)
    resized_from: Mapping[str, str] = field(default_factory=dict)
    """By server, the host to which a resize could still send it back."""
    agents: NetworkAgents = field(default_factory=NetworkAgents)

    # These go by the fleet's names.
    hosts: Mapping[str, LiveHost] = field(default_factory=dict)
    compute_started: Mapping[str, str] = field(default_factory=dict)
    """When each host's nova-compute pod was made, unless it has never become ready."""
    untouched: Collection[tuple[str, str]] = ()
    """Each host and time since which it is proven that no guest has started under a new pod."""
    servers: Mapping[str, Sequence[Server]] = field(default_factory=dict)
    has_libvirt: bool = False
    """False where nothing may be run in the pods, and the fleet's files stand in for libvirt."""
    readings: Mapping[str, Reading] = field(default_factory=dict)
    domains: Mapping[str, Mapping[str, Domain]] = field(default_factory=dict)
    certificates: Mapping[str, int | None] = field(default_factory=dict)
    """When each host's certificate ends, in seconds since 1970. None where it has none."""
    unread: Mapping[str, str] = field(default_factory=dict)
    """Why a host's libvirt gave no reading, or no domains."""


def deployed_on(plan: Plan, nodes: Iterable[LiveNode], daemon_sets: Sequence[Json]) -> Deployed:
    """Without DaemonSets, the Nodes' labels are what `destroy` has left, and mean nothing."""
    nodes = nodes if daemon_sets else ()
    marks = ({"name": n.name, "labels": n.labels, "annotations": n.annotations} for n in nodes)
    objects = [{"kind": "Node", "metadata": metadata} for metadata in marks]
    objects += (daemon_set | {"kind": "DaemonSet"} for daemon_set in daemon_sets)
    return deployed_in(plan.fleet.name, objects)


def profile_of(plan: Plan, name: str, host: Running, reading: Reading | None) -> Profile:
    """Without a reading, the fleet's files stand in for libvirt."""
    listed = plan.hosts.get(name)
    facts, cpu = (listed.facts, listed.cpu) if listed else (Host(), None)
    if reading:
        facts = Host(versions=Versions(**reading.versions, kernel=host.kernel))
        cpu = identify(list(reading.descriptions), facts.versions.libvirt, plan.fleet.catalogues)
    # A saved snapshot can name a pool that the file no longer has.
    pool = host.pool if host.pool in plan.pools else listed.pool if listed else min(plan.pools)
    planned = HostPlan(name, name, name, facts, cpu, pool, None, host.zone, True, ())
    # Whether nova-compute starts is for its service to show, whatever the file now says.
    kind = kind_for(plan, planned)._replace(starts=True, own_qemu_ca=host.own_certificate)
    if reading:
        kind = kind._replace(security_driver=reading.security_driver)
    if host.storage and host.storage != plan.pools[pool].settings.images.identity:
        kind = kind._replace(storage=Storage(Disks.of(host.storage)))
    return Profile(kind, reading.machine_types if reading else frozenset())
