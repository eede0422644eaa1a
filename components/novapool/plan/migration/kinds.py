"""Kinds of host. Hosts of one kind get the same migration verdicts, so each is judged once."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from novapool.cpu import GuestCpu, HostCpu, Verdict, check_startup
from novapool.fleet.backends import Disks
from novapool.fleet.features.feature import Feature
from novapool.fleet.hosts import SecurityDriver
from novapool.fleet.settings import ARM, X86, Settings
from novapool.plan.conflicts import stops_start
from novapool.plan.model import HostPlan, Plan, per_plan


class Storage(NamedTuple):
    """Where a host keeps its guests' disks, and which volumes it can attach."""

    disks: Disks
    secret: tuple[str, str] | None = None
    """The libvirt secret and the Ceph user that guests' disks refer to."""
    secrets: frozenset[tuple[str, str]] = frozenset()
    """Every libvirt secret that the host defines, with the user whose key it holds."""
    volumes: frozenset[str] = frozenset()


class HostKind(NamedTuple):
    """All that decides a migration verdict for a host. It holds no name of a host or pool."""

    cpu: HostCpu | None
    guests: tuple[GuestCpu, ...]
    """The CPU of new guests, then the earlier ones that this host can have started."""
    machine_types: tuple[str, ...]
    """The machine types that Nova asks libvirt for, now or earlier. They may be aliases."""
    virt_type: str
    skip_cpu_compare_on_dest: bool
    nova: int
    storage: Storage
    libvirt: str | None
    qemu: str | None
    kernel: str | None
    microcode: str | None
    zone: str | None
    cell: str | None
    features: tuple[Feature, ...]
    """Those that are set and can stand in a guest's way."""
    runs_compute: bool
    starts: bool
    """False if nova-compute is proven to fail its start-up check."""
    own_qemu_ca: bool
    """QEMU's certificate is from the fleet's CA for guests, and is not the node's."""
    security_driver: SecurityDriver | None
    """What confines the guests that start or arrive here. None if that is not known."""
    ip_version: int | None = None
    """Of the address for migrations, if the settings tell."""

    @property
    def in_service(self) -> bool:
        return self.runs_compute and self.starts

    @property
    def plain_cpu(self) -> HostCpu | None:
        """The CPU without its microcode revision, which no comparison of flags reads."""
        return self.cpu and _without_microcode(self.cpu)


def host_kinds(plan: Plan) -> Mapping[HostKind, tuple[str, ...]]:
    """The plan's hosts by kind, both in the order of the hosts' names."""
    return _index(plan)[0]


def kind_of(plan: Plan, host: str) -> HostKind:
    """Raises KeyError for a host that is not in the plan."""
    return _index(plan)[1][host]


@per_plan
def _index(plan: Plan) -> tuple[dict[HostKind, tuple[str, ...]], dict[str, HostKind]]:
    # Sort hosts by cheap keys first, since hashing a kind calls back into Python.
    alike: dict[tuple[object, ...], list[str]] = defaultdict(list)
    for name, host in plan.hosts.items():
        v = host.facts.versions
        place = host.pool, host.zone, host.runs_compute, host.managed, host.facts.security_driver
        had = plan.pools[host.pool].earlier_on(name)
        alike[id(host.cpu), place, had, v.libvirt, v.qemu, v.kernel, v.microcode].append(name)

    members: dict[HostKind, list[str]] = defaultdict(list)
    for names in alike.values():
        members[kind_for(plan, plan.hosts[names[0]])] += names
    kinds = {kind: tuple(sorted(names)) for kind, names in members.items()}
    return kinds, {name: kind for kind, names in kinds.items() for name in names}


@per_plan
def _by_pool(plan: Plan) -> dict[str, tuple[Storage, tuple[Feature, ...]]]:
    return {name: (_storage(p.settings), _features(p.settings)) for name, p in plan.pools.items()}


def kind_for(plan: Plan, host: HostPlan) -> HostKind:
    """The host may have other facts, or be in another pool, than the plan says."""
    pool, nova, libvirt = plan.pools[host.pool], plan.fleet.release.nova, plan.fleet.spec.libvirt
    storage, features = _by_pool(plan)[host.pool]
    settings, versions, cpu = pool.settings, host.facts.versions, host.cpu

    def may_start(guest: GuestCpu) -> bool:
        if cpu is None:
            return True
        startup = check_startup(
            cpu,
            guest,
            nova=nova,
            virt_type=settings.virt_type,
            compares=settings.compares_cpu_at_startup,
        )
        return startup.verdict is not Verdict.blocked

    # libvirt prints a revision in decimal, and the kernel in hexadecimal.
    revision = versions.microcode or (cpu.microcode if cpu else None)
    had = pool.earlier_on(host.name)
    # Nova has these two defaults of its own, whatever QEMU's is.
    machine = settings.machine_type or {X86: "pc", ARM: "virt"}.get(host.arch or pool.arch)
    types = (machine, *(settings.earlier[at].machine_type for at in had))
    earlier = (pool.earlier[at] for at in had)
    return HostKind(
        cpu=cpu,
        guests=tuple(dict.fromkeys((pool.guest, *filter(may_start, earlier)))),
        machine_types=tuple(dict.fromkeys(filter(None, types))),
        virt_type=settings.virt_type,
        skip_cpu_compare_on_dest=settings.skip_cpu_compare_on_dest,
        nova=nova,
        storage=storage,
        libvirt=versions.libvirt,
        qemu=versions.qemu,
        kernel=versions.kernel,
        microcode=revision and hex(int(revision, 16 if "x" in revision.lower() else 10)),
        zone=host.zone,
        cell=settings.cell,
        features=features,
        runs_compute=host.runs_compute,
        starts=may_start(pool.guest) and not stops_start(plan, host),
        own_qemu_ca=host.managed
        and libvirt.transport == "tls"
        and libvirt.qemu_certificate == "own",
        security_driver="none"
        if host.managed and not libvirt.apparmor
        else host.facts.security_driver,
        ip_version=_ip_version(settings),
    )


def _ip_version(settings: Settings) -> int | None:
    address, is_cidr, _ = (settings.live_migration_interface or "").partition("/")
    return (6 if ":" in address else 4) if is_cidr else settings.live_migration_ip_version


def _features(settings: Settings) -> tuple[Feature, ...]:
    in_use = (feature for _, feature in settings.set_features())
    return tuple(feature for feature in in_use if type(feature).obstacles is not Feature.obstacles)


def _storage(settings: Settings) -> Storage:
    clusters = settings.volumes.ceph
    volumes = {f"Ceph cluster {c.fsid} ({c.user}, secret {c.libvirt_secret})" for c in clusters}
    if settings.volumes.iscsi:
        volumes.add("iSCSI")
    secrets = frozenset((cluster.libvirt_secret, cluster.user) for cluster in clusters)
    disks, ceph = Disks.of(settings.images.identity), settings.images.chosen.ceph_client
    if not ceph:
        return Storage(disks, secrets=secrets, volumes=frozenset(volumes))
    own = ceph.libvirt_secret, ceph.user
    return Storage(disks, own, secrets | {own}, frozenset(volumes))


@lru_cache(maxsize=1 << 14)
def _without_microcode(cpu: HostCpu) -> HostCpu:
    descriptions = tuple(replace(description, microcode=None) for description in cpu.descriptions)
    return _first_equal(replace(cpu, microcode=None, descriptions=descriptions))


@lru_cache(maxsize=1 << 14)
def _first_equal(cpu: HostCpu) -> HostCpu:
    """Equal CPUs become one object, which a mapping finds without comparing them."""
    return cpu
