"""Rules that keep a stack to its cluster and its cloud, and a fleet to its stack."""

from collections.abc import Iterator

from novapool.plan import Plan
from novapool.rules.model import Finding, Rule
from novapool.schedule.membership import is_ours
from novapool.snapshot import Snapshot
from novapool.snapshot.record import Identity

_MOVE = "To move the fleet on purpose, see 'A lost state or a move' in docs/deploying.md."
WRONG_SITE = Rule(
    "wrong-site",
    "error",
    "Against another cluster or cloud, a stack would rewrite that site's objects.",
    f"Point KUBECONFIG and OS_CLOUD at this fleet's site. {_MOVE}",
)
FLEET_CLAIMED = Rule(
    "fleet-claimed",
    "error",
    "Two stacks would overwrite each other's objects, and either could destroy them all.",
    "Select the stack that deploys this fleet, and check `pulumi whoami --verbose`.",
)
CLAIM = Rule(
    "claim",
    "info",
    "The setting `novapool:claim` serves one take-over.",
    "Once `up` has succeeded, run `pulumi config rm novapool:claim`.",
)
UNMARKED = "unmarked"
"""Stands for the owner of a fleet that the first release deployed, which left no mark."""


def strayed(known: Identity, here: Identity, whose: str) -> Iterator[Finding]:
    for part in ("cluster", "cloud"):
        was, now = getattr(known, part), getattr(here, part)
        if was and now and was != now:
            yield WRONG_SITE(f"{whose} belongs to the {part} {was}, and this is the {part} {now}")


def foreign(plan: Plan, snapshot: Snapshot) -> Iterator[Finding]:
    """What shows a wrong site to a stack that does not know its own yet."""
    hosts = [host for host in plan.hosts.values() if not host.facts.maintenance]
    managed = [host for host in hosts if host.managed]
    in_cluster = bool(snapshot.deployed.daemon_sets)
    in_cloud = any(is_ours(plan, live) for live in snapshot.aggregates)
    has_node = any(host.node in snapshot.nodes for host in managed)
    has_service = any(host.service in snapshot.services for host in hosts)
    if snapshot.has_cluster and managed and in_cloud and not (in_cluster or has_node):
        yield WRONG_SITE("the cloud has this fleet, but the cluster has none of its Nodes")
    # No `up` has recorded a cloud, so the hosts that run nova-compute must tell.
    running = any(host.pool for host in snapshot.deployed.hosts.values())
    is_expected = (running and not snapshot.record.owner.cloud) or not plan.fleet.manages_pods
    if snapshot.has_cloud and hosts and is_expected and not (in_cloud or has_service):
        yield WRONG_SITE("this cloud has none of the fleet's aggregates, and none of its hosts")


def owners(plan: Plan, snapshot: Snapshot) -> set[str]:
    """The stacks whose marks are on what is deployed. `destroy` leaves marks that do not count."""
    found = set()
    if snapshot.deployed.daemon_sets:
        found.add(snapshot.record.owner.stack or UNMARKED)
    named = plan.fleet.spec.aggregates
    if any(is_ours(plan, live) and live.name not in named for live in snapshot.aggregates):
        found.update(snapshot.cloud_owners or [UNMARKED])
    return found


def claimed(plan: Plan, snapshot: Snapshot, others: set[str], claim: str) -> Iterator[Finding]:
    """`others` are the owners that are not this stack."""
    if others.difference(claim.split(",")):
        named = snapshot.record.owner.stack in others and snapshot.record.stack_name
        owner = f"the stack {named}, in another state" if named else "another stack"
        ids = ",".join(sorted(others))
        remedy = (
            f"{FLEET_CLAIMED.remedy} Only if that stack's state is lost or given up, run "
            f"`pulumi config set novapool:claim {ids}`."
        )
        yield FLEET_CLAIMED(f"the fleet {plan.fleet.name} belongs to {owner}", remedy=remedy)
    elif claim:
        yield CLAIM(f"this stack {'takes' if others else 'has taken'} the fleet over")
