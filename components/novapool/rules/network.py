"""Rules on the hosts' Neutron agents, and which hosts `up` keeps disabled for want of one."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from novapool.base.words import name_some
from novapool.node.enrol import JOINING
from novapool.plan import Plan
from novapool.rules.model import Finding, Level, Rule
from novapool.schedule.routes import NETWORK_UNREAD
from novapool.snapshot import NO_AGENT, Service, Snapshot
from novapool.snapshot.agents import Fault

NO_LIVE_AGENT = Rule(
    "network-agent",
    "error",
    "Neutron binds a port only on a host that has a live layer-2 agent under Nova's name for it.",
    "Start the agent, or correct its name.",
)
UNREAD = Rule(
    NETWORK_UNREAD,
    "error",
    "Without Neutron's list of agents, a guest can be sent to a host where its port cannot bind.",
    "Let this machine reach Neutron, as a user with the admin role.",
)
_RENAME = (
    "give the agent Nova's name (OVN: `ovs-vsctl set open . external_ids:hostname=NAME`; other "
    "agents: `[DEFAULT] host` in neutron.conf)"
)
_WORDING = {
    "misnamed": (
        "Neutron has the hosts' layer-2 agents under other names than Nova's",
        f"Either {_RENAME}, or give Nova the agent's name with `hosts.NAME.service`. The "
        "second is only for a host without servers, whose old service and /var/lib/nova/compute_id "
        "you delete.",
    ),
    "dead": (
        "Neutron takes the hosts' layer-2 agents to be dead",
        "Start the agent, and see that it reaches its database or message bus.",
    ),
    "absent": (
        "Neutron has no layer-2 agent for these hosts",
        f"Start one on each. If `openstack network agent list` shows it, {_RENAME}.",
    ),
}


def unread(why: str | None) -> list[Finding]:
    message = f"it is not known whether ports can be bound on the hosts: {why}"
    return [UNREAD(message, level="warning")] if why else []


def fault_findings(
    faults: Mapping[str, Fault], level: Level, outcome: str = "", then: str = ""
) -> Iterator[Finding]:
    """`faults` is by host. `outcome` ends each message, and `then` each remedy."""
    for cause, (what, remedy) in _WORDING.items():
        if hosts := sorted(name for name in faults if faults[name].cause == cause):
            pairs = (f"{near} for {name}" for name in hosts if (near := faults[name].near_miss))
            names = f" ({name_some(pairs, 5)})" if cause == "misnamed" else ""
            message = f"{what}{names}, so it binds no port there{outcome}"
            yield NO_LIVE_AGENT(message, *hosts, remedy=f"{remedy} {then}".rstrip(), level=level)


def gate(
    plan: Plan, snapshot: Snapshot, hosts: Collection[str], dry: bool, joined: Collection[str] = ()
) -> tuple[list[tuple[Service, bool]], list[Finding]]:
    """The services to switch: off for the hosts that lack an agent, and on for those that got one
    or have `joined` their aggregates.

    It leaves a service that someone else has disabled, or whose pod is someone else's.
    """
    agents = snapshot.agents
    faults: dict[bool, dict[str, Fault]] = defaultdict(dict)
    freed, changing = [], []
    for host in (plan.hosts[name] for name in hosts):
        service = snapshot.services.get(host.service)
        if not (host.runs_compute and service and service.id):
            continue
        held = service.mark == NO_AGENT
        admitted = service.mark == JOINING and host.service in joined
        if fault := agents.fault_in(plan, host.pool, host.service):
            # A host that is down altogether gets its agent back when it returns.
            lasting = agents.keeps_out(fault) and (service.up or fault.cause != "dead")
            if lasting and host.managed and (service.yields_to(NO_AGENT) or admitted):
                held, admitted = True, False
                changing.append((service, False))
            faults[held][host.name] = fault
        elif held and not agents.unread:
            freed.append(host.name)
            changing.append((service, True))
        if admitted:
            changing.append((service, True))

    kept_out = "; `up` keeps their services disabled" if dry else "; their services are disabled"
    findings = [
        *unread(agents.unread),
        *fault_findings(faults[True], "warning", kept_out, "The first `up` after enables them."),
        *fault_findings(faults[False], "warning", then="Builds fail there while they are enabled."),
    ]
    if freed:
        message = "hosts have their layer-2 agents now, so this `up` enables their services"
        findings.append(NO_LIVE_AGENT(message, *freed, remedy="None is needed.", level="info"))
    return changing, findings
