"""Rules on what `pulumi up` is given, what it finds deployed, and what Nova holds afterwards."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from novapool.base.data import grouped
from novapool.base.words import count, name_some
from novapool.cpu.description import libvirt_arch
from novapool.fleet.images import images_key, libvirt_image
from novapool.fleet.secret_names import DEFAULT_NAMES, keys_naming
from novapool.fleet.settings import ARM
from novapool.plan import Plan, names
from novapool.render import Workload
from novapool.render.authority import API_VERSION, GROUP
from novapool.render.labels import FLEET_LABEL, POOL_OBJECT_LABEL, member_of
from novapool.render.objects import is_paced
from novapool.rules import objects, site
from novapool.rules.catalogue import judge
from novapool.rules.gate import Gate
from novapool.rules.grouping import on_hosts
from novapool.rules.model import Finding, Found, Rule, firm_rule
from novapool.schedule.update import MAINTENANCE, NO_NODE, NOT_READY, Update, host_names
from novapool.snapshot import RESTARTING, Snapshot
from novapool.snapshot.record import Identity

_KEEP_EMPTY = (
    "A host outside `manage_pods` is enabled when it registers, and a first guest can lock it out "
    "of its zone: set `enable_new_services = false` in the control plane's nova.conf."
)
CONTROL_PLANE = Rule(
    "control-plane",
    "error",
    "nova-compute needs a message bus and Keystone, which `check` does without.",
    "Set `control_plane.message_bus` and `control_plane.keystone`.",
)
SECRET = Rule(
    "secret",
    "error",
    "The pods need each secret that the fleet file names, in a form that nova.conf can hold.",
    "Set it again.",
)
HOST_WAITING = Rule(
    "host-waiting",
    "warning",
    "A host can join an aggregate only after it has registered with Nova.",
    "Run `up` again once `openstack compute service list` shows them.",
)
AGGREGATE_MISMATCH = Rule(
    "aggregate-mismatch",
    "error",
    "After a failed update, the stack's state can hold members that Nova refused.",
    "The stack's state is out of step with Nova: run `pulumi up --refresh`, without `--target`.",
)


def missing_inputs(
    plan: Plan, pools: Mapping[str, Workload], secrets: Mapping[str, object]
) -> Iterator[Finding]:
    """What the pods need beside a valid fleet file."""
    plane, at = plan.fleet.spec.control_plane, plan.fleet.locate("control_plane")
    lacks = [f"`control_plane.{k}`" for k in ("message_bus", "keystone") if not getattr(plane, k)]
    if lacks and plan.fleet.manages_pods:
        message = "nova-compute cannot start without its control plane"
        yield CONTROL_PLANE.finding(Found(message, at, remedy=f"Set {' and '.join(lacks)}."))
    faults: dict[str, str] = {}
    for template in (pool.secret for pool in pools.values() if pool.secret):
        values = {name: secrets.get(name) for name in template.needs}
        for name in (name for name, value in values.items() if value is None):
            which, word = name, name
            if name not in DEFAULT_NAMES:
                keys = ".".join(map(str, keys_naming(plan.fleet, name)))
                which, word = f"that `{keys}` names", "NAME"
            remedy = f"Run `pulumi config set --secret {word}`, or pass it in `secrets`."
            faults[f"the secret {which} is not set"] = remedy
        plain = {name: value for name, value in values.items() if isinstance(value, str)}
        if len(plain) == len(values):
            try:
                template.fill(plain)
            except ValueError as error:
                faults[str(error)] = ""
    yield from (SECRET.finding(Found(fault, at, remedy=faults[fault])) for fault in faults)


def before(gate: Gate) -> list[Finding]:
    """At a wrong site, every other finding would mislead."""
    plan, snapshot = gate.update.plan, gate.update.snapshot
    recorded = Identity(cloud=snapshot.record.owner.cloud if snapshot.daemon_sets else "")
    wrong = [*site.strayed(recorded, snapshot.site, "this cluster's fleet")]
    return (
        wrong
        or [*site.foreign(plan, snapshot)]
        or [*gate.findings(), *judge("update", gate.update)]
    )


def _excused(update: Update, reason: str, message: str) -> Iterator[Found]:
    if hosts := [name for name, why in update.excused.items() if why == reason]:
        yield on_hosts(update.plan, message, hosts)


@firm_rule(
    "node-missing",
    "warning",
    remedy="Join them to the cluster and run `up` again, or set `node:` to their Nodes' names.",
)
def node_missing(update: Update) -> Iterable[Found]:
    """Pods run only on a Kubernetes Node."""
    return _excused(update, NO_NODE, "hosts have no Kubernetes Node, so nothing runs on them")


@firm_rule("node-not-ready", "warning", remedy="Run `up` again when they are back.")
def node_not_ready(update: Update) -> Iterable[Found]:
    """The pods of a NotReady Node can be neither replaced nor waited for."""
    message = "Nodes are NotReady; they keep their pods, and the other hosts go on"
    return _excused(update, NOT_READY, message)


@firm_rule("host-maintenance", "warning", remedy="Remove the mark when they are back.")
def host_maintenance(update: Update) -> Iterable[Found]:
    """No command waits for a host in maintenance, or sends it a guest."""
    message = "hosts are marked `maintenance`, so `up` neither restarts nor waits for them"
    return _excused(update, MAINTENANCE, message)


@firm_rule(
    "node-claimed",
    "error",
    remedy="Remove them from that fleet first. If this is that fleet, restore its `name`.",
)
def node_claimed(update: Update) -> Iterator[Found]:
    """A Node belongs to one fleet."""
    plan, nodes, claimed = update.plan, update.snapshot.nodes, defaultdict(list)
    for host in plan.hosts.values():
        owner = member_of(nodes[host.node].labels)[0] if host.node in nodes else None
        if host.managed and owner in update.snapshot.live_fleets:
            claimed[owner].append(host.name)
    for owner, hosts in claimed.items():
        yield on_hosts(plan, f"the Nodes of these hosts belong to the fleet {owner!r}", hosts)


@firm_rule(
    "namespace-claimed",
    "error",
    remedy="Set `kubernetes.create_namespace: false`, or name another namespace.",
)
def namespace_claimed(update: Update) -> Iterator[Found]:
    """The provider would take over an existing namespace, and `destroy` would delete all in it."""
    fleet, labels = update.plan.fleet, update.snapshot.namespace_labels
    is_ours = labels is None or labels.get(FLEET_LABEL) == fleet.name
    if fleet.spec.kubernetes.create_namespace and not is_ours:
        message = f"the namespace {fleet.namespace} exists and is not this fleet's"
        yield Found(message, fleet.locate("kubernetes", "namespace"))


@firm_rule(
    "foreign-pods",
    "error",
    remedy="Take those pods off them first, or leave the hosts out of `manage_pods`.",
)
def foreign_pods(update: Update) -> Iterator[Found]:
    """Two libvirts or two nova-computes on one host would fight over its guests."""
    pods = {(owner, update.newcomers[node]) for node, owner in update.snapshot.foreign_pods}
    for owner, members in grouped(sorted(pods)).items():
        message = (
            f"hosts still run the pods of {owner}, and a host can have only one libvirt and one "
            "nova-compute"
        )
        yield Found(message, update.plan.fleet.locate("manage_pods"), members)


@firm_rule(
    "node-architecture",
    "error",
    remedy="Give the hosts their Node's label `kubernetes.io/arch` in `hosts`, and each "
    "architecture a pool of its own.",
)
def node_architecture(update: Update) -> Iterator[Found]:
    """A host without facts gets the images of its pool, whatever its Node is."""
    plan, wrong = update.plan, defaultdict(list)
    for host in plan.hosts.values():
        if host.managed and not host.arch and (node := update.snapshot.nodes.get(host.node)):
            arch = libvirt_arch(node.labels.get("kubernetes.io/arch", ""))
            if arch and (arch == ARM) != (plan.pools[host.pool].arch == ARM):
                wrong[arch].append(host.name)
    for arch, hosts in wrong.items():
        yield on_hosts(plan, f"these hosts' Nodes are {arch}, and their pool is not", hosts)


@firm_rule("image-drift", "error", remedy="Name the digest that the other hosts run.")
def image_drift(update: Update) -> Iterator[Found]:
    """A tag can be moved at any time, so a new host may pull another build than the rest run."""
    plan, fleet = update.plan, update.plan.fleet
    arriving = (
        (plan.pools[plan.hosts[host].pool].arch, host) for host in update.newcomers.values()
    )
    for arch, hosts in grouped(arriving).items():
        tag, key = libvirt_image(fleet, arch), images_key(arch)
        builds = Counter(i for i in update.snapshot.libvirt_images if i.name == tag and i.digest)
        if not builds or "@" in tag:
            continue
        usual = min(builds, key=lambda build: (-builds[build], build.pinned))
        mixed = f" That is the most common of {len(builds)} builds." if len(builds) > 1 else ""
        yield Found(
            f"new hosts would pull whatever the tag {tag} names today, which can be another QEMU "
            "than the other hosts run; guests might then not migrate back from them",
            fleet.locate(*key, "libvirt"),
            hosts,
            remedy=f"Under `{'.'.join(key)}`, set `libvirt: {usual.pinned}`.{mixed} It restarts "
            "no libvirt pod.",
        )


@firm_rule(
    "cert-manager",
    "error",
    remedy="Install cert-manager, or supply certificates with `host_path` or `secret`.",
)
def cert_manager(update: Update) -> Iterator[Found]:
    """Without cert-manager and a ready issuer, no node gets or renews its certificate."""
    fleet, snapshot = update.plan.fleet, update.snapshot
    if not (snapshot.has_cluster and (settings := fleet.spec.libvirt.certificates.cert_manager)):
        return
    at, issuer = fleet.locate("libvirt", "certificates", "cert_manager"), settings.issuer
    if not snapshot.has_cert_manager:
        lack = f"the cluster serves no {API_VERSION}"
        yield Found(f"the fleet's certificates need cert-manager, and {lack}", at)
    # An external issuer's objects are its own business.
    elif issuer and issuer.group == GROUP:
        where = f" in {fleet.namespace}" if issuer.kind == "Issuer" else ""
        subject = f"the {issuer.kind} {issuer.name}{where}"
        if snapshot.issuer_is_ready is None:
            remedy = "Create it, or leave `issuer` out for a CA of the fleet's own."
            yield Found(f"{subject} does not exist", at, remedy=remedy)
        elif not snapshot.issuer_is_ready:
            message = f"{subject} is not ready, so no node can get or renew a certificate"
            remedy = f"See `kubectl describe {issuer.kind.lower()}`."
            yield Found(message, at, remedy=remedy, level="warning")


@firm_rule("unfinished", "warning", remedy="`pulumi up` finishes it.")
def unfinished(update: Update) -> Iterator[Found]:
    """Nodes' labels and pods are no resources of Pulumi's, so its diff does not show them."""
    plan, snapshot = update.plan, update.snapshot
    if not snapshot.rosters:
        return
    fleet, hosts = plan.fleet.name, {host.node: host.name for host in plan.hosts.values()}
    astray = [
        hosts.get(name, name)
        for name, node in snapshot.nodes.items()
        if node.entry(fleet) != snapshot.rosters.get(name) and hosts.get(name) not in update.excused
    ]
    if astray:
        yield Found(
            "Nodes do not have the labels that the last `up` was to give them", None, astray
        )
    marked = {name for name, service in snapshot.services.items() if service.mark == RESTARTING}
    if held := [host.name for host in plan.hosts.values() if host.service in marked]:
        yield Found("an earlier run has left these hosts disabled", None, held)
    resting = Counter(plan.pools[plan.hosts[name].pool].id for name in update.excused)
    for live in filter(is_paced, snapshot.daemon_sets):
        counts, about = live["status"], live["metadata"]
        old = counts.get("currentNumberScheduled", 0) - counts.get("updatedNumberScheduled", 0)
        if old > resting[about["labels"][POOL_OBJECT_LABEL]]:
            yield Found(f"{about['name']} has {count(old, 'outdated pod')}")


@firm_rule("pods-retiring", "info", remedy="Run `up` again.")
def pods_retiring(update: Update) -> Iterator[Found]:
    """libvirt's DaemonSet is protected, so it outlasts its last pod by one `up`."""
    if update.snapshot.deployed.hosts and not update.plan.fleet.manages_pods:
        yield Found("this `up` stops the last pods; the next one deletes the rest")


@objects.zone_conflict.rule.check
def zone_conflict(update: Update) -> Iterator[Found]:
    held = (((c.held_by, c.old, c.new), c.member) for c in update.zones if c.held_by)
    for (aggregate, old, new), members in grouped(held).items():
        text = f"hosts cannot join the zone {new}: the aggregate {aggregate!r} keeps them in {old}"
        remedy = "Take them out of that aggregate, or give them its zone."
        yield on_hosts(update.plan, text, host_names(update.plan, members), remedy=remedy)


@firm_rule(
    "aggregate-conflict",
    "error",
    remedy="Give it that zone. To change hosts' zone, move them to another aggregate.",
)
def aggregate_conflict(update: Update) -> Iterator[Found]:
    """An aggregate under `aggregates` is imported, so it must be in its zone and in no fleet."""
    for live in update.snapshot.aggregates:
        if wanted := update.plan.fleet.spec.aggregates.get(live.name):
            at, name = update.plan.fleet.locate("aggregates", live.name), repr(live.name)
            if owner := live.metadata.get(names.FLEET_KEY):
                message = f"the aggregate {name} belongs to the fleet {owner!r}"
                yield Found(message, at, remedy="Remove it from `aggregates`.")
            elif wanted.zone != live.zone:
                yield Found(f"Nova has the aggregate {name} in the zone {live.zone or 'none'}", at)


@firm_rule("zone-deferred", "warning", remedy="Run `up` again. They stay disabled until then.")
def zone_deferred(update: Update) -> Iterator[Found]:
    """A host must leave one zone before it joins another, and an `up` changes each zone once."""
    deferred = grouped((zone, member) for member, zone in update.schedule.deferred.items())
    for zone, members in sorted(deferred.items()):
        message = (
            f"zone moves form a cycle, so these hosts leave their zone now and join {zone} on "
            "the next `up`"
        )
        yield on_hosts(update.plan, message, host_names(update.plan, members))


@firm_rule("zone-overlap", "info", remedy="Run `up` again.")
def zone_overlap(update: Update) -> Iterable[Found]:
    """Nova would not let an occupied host be without its zone between two aggregates."""
    message = "hosts join another aggregate of their zone now, and leave the old one next `up`"
    if hosts := host_names(update.plan, update.schedule.lingering):
        yield on_hosts(update.plan, message, hosts)


@firm_rule("aggregate-retiring", "info", remedy="Run `up` again.")
def aggregate_retiring(update: Update) -> Iterator[Found]:
    """Pulumi deletes last, which is too late for the hosts that have to leave an aggregate."""
    if retiring := [step.aggregate.name for step in update.schedule.steps if step.retiring]:
        yield Found(f"this `up` empties {name_some(retiring)}; the next one deletes it")


@firm_rule("host-removed", "warning", remedy="Once their pods are gone, delete their services.")
def host_removed(update: Update) -> Iterator[Found]:
    """Nova keeps the service of a host that has left, until someone deletes it."""
    services, planned = update.snapshot.services, {h.service for h in update.plan.hosts.values()}
    leaving = {change.service for change in update.changes if change.kind == "remove-host"}
    if gone := sorted((leaving - update.occupied - planned) & services.keys()):
        remedy = (
            "Once their pods are gone, run `openstack --os-compute-api-version 2.53 "
            f"compute service delete {' '.join(services[host].id for host in gone)}`."
        )
        yield Found("hosts leave the fleet, but Nova keeps their services", None, gone, (), remedy)


def waiting(plan: Plan, services: Iterable[str]) -> list[Finding]:
    """Names the hosts that are in no aggregate because Nova does not know them yet."""
    hosts = host_names(plan, services)
    zoned = any(plan.hosts[name].zone and not plan.hosts[name].managed for name in hosts)
    text = "hosts have not registered with Nova; they join their aggregates on the first `up` after"
    remedy = f"{HOST_WAITING.remedy} {_KEEP_EMPTY}" if zoned else ""
    return [HOST_WAITING.finding(on_hosts(plan, text, hosts, remedy=remedy))] if hosts else []


def after(
    plan: Plan, snapshot: Snapshot, wanted: Mapping[str, Collection[str]]
) -> Iterator[Finding]:
    """Where Nova or Placement does not hold the wanted members of these aggregates."""

    def fault(message: str, members: Collection[str], remedy: str = "") -> Finding:
        return AGGREGATE_MISMATCH(message, *host_names(plan, members), remedy=remedy)

    providers, by_name = snapshot.providers, {live.name: live for live in snapshot.aggregates}
    for flavor in plan.flavors.values():
        if snapshot.flavors.get(flavor.name) != flavor:
            yield fault(f"Nova does not have the flavor {flavor.name} as the fleet file has it", ())
    for name, members in wanted.items():
        if not (live := by_name.get(name)):
            yield fault(f"Nova has no aggregate {name}", members)
            continue
        if (planned := plan.aggregates.get(name)) and live.zone != planned.zone:
            remedy = "Nova cannot unset a zone: delete the aggregate, then `pulumi up --refresh`."
            message = f"Nova has {name} in the zone {live.zone}"
            yield fault(message, live.members, "" if planned.zone else remedy)
        if planned and live.metadata != planned.metadata:
            yield fault(f"Nova's aggregate {name} has other metadata than the fleet file", ())
        if absent := set(members) - live.members:
            yield fault(f"hosts are missing from Nova's aggregate {name}", absent)
        if extra := live.members.difference(members):
            yield fault(f"hosts should not be in Nova's aggregate {name}", extra)
        placed = live.members & providers.keys()
        if lost := [m for m in placed if providers[m] not in snapshot.providers_by_aggregate[name]]:
            message = f"Placement lacks these members of {name}, so the scheduler passes them over"
            remedy = "Run `nova-manage placement sync_aggregates` on the control plane."
            yield fault(message, lost, remedy)


def required_traits(plan: Plan) -> dict[str, tuple[str, ...]]:
    """The traits of pools and groups that a flavor relies on, with the hosts that own them."""
    owners = {pool.trait: pool.hosts for pool in plan.pools.values()}
    owners |= {names.group_trait(group): hosts for group, hosts in plan.groups.items()}
    specs = {key for flavor in plan.flavors.values() for key in flavor.extra_specs}
    return {trait: hosts for trait, hosts in owners.items() if f"trait:{trait}" in specs}
