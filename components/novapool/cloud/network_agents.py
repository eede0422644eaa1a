"""Which hosts Neutron can bind ports on: those with a live layer-2 agent under Nova's name."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from novapool.base.words import name_some
from novapool.cloud.connections import CloudError
from novapool.cloud.neutron import Agent, list_agents
from novapool.cloud.nova import Nova
from novapool.plan import Finding, Plan, Severity

RULE, UNREAD = "network-agent", "network-unread"

_ON_OPEN_VSWITCH = {"OVN Controller agent", "OVN Controller Gateway agent", "Open vSwitch agent"}
_SWITCHES = _ON_OPEN_VSWITCH | {"Linux bridge agent", "Calico per-host agent (felix)"}
# These bind only ports of their own type, so they do not make up for a switch's agent that is
# dead or misnamed. They also run beside backends that have no agents.
_DIRECT = {"NIC Switch agent", "Macvtap agent"}

_MISNAMED = "Neutron has the hosts' layer-2 agents under other names than Nova's"
_DEAD = "Neutron takes the hosts' layer-2 agents to be dead"
_ABSENT = "Neutron has no layer-2 agent for these hosts"
_RENAME = (
    "give the agent Nova's name (OVN: `ovs-vsctl set open . external_ids:hostname=NAME`; other "
    "agents: `[DEFAULT] host` in neutron.conf)"
)
_REMEDIES = {
    _MISNAMED: f"Either {_RENAME}, or give Nova the agent's name with `hosts.NAME.service`. The "
    "second is only for a host without servers, whose old service and /var/lib/nova/compute_id "
    "you delete.",
    _DEAD: "Start the agent, and see that it reaches its database or message bus.",
    _ABSENT: f"Start one on each. If `openstack network agent list` shows it, {_RENAME}.",
}


@dataclass(frozen=True)
class Fault:
    cause: str
    near_miss: str | None = None

    @property
    def is_dead(self) -> bool:
        return self.cause == _DEAD

    def __str__(self) -> str:
        near = f" It has one called {self.near_miss}." if self.near_miss else ""
        return f"Neutron has no live layer-2 agent under Nova's name for it.{near}"


class NetworkAgents:
    def __init__(self, agents: Iterable[Agent] = (), unread: str | None = None) -> None:
        self.unread = unread
        """Why Neutron was not read. No host then has a fault, and none is known to be sound."""
        self._alike: dict[str, list[Agent]] = defaultdict(list)
        switches = []
        for agent in agents:
            if agent.kind in _SWITCHES | _DIRECT:
                self._alike[_short(agent.host)].append(agent)
            if agent.kind in _SWITCHES:
                switches.append(agent)
        self._kinds = {agent.kind for agent in switches}
        self._most_are_dead = 2 * sum(agent.alive for agent in switches) < len(switches)

    @classmethod
    def read(cls, nova: Nova) -> "NetworkAgents":
        try:
            return cls(list_agents(nova.neutron))
        except CloudError as error:
            return cls(unread=str(error))

    def fault(self, service: str, on_open_vswitch: bool = True) -> Fault | None:
        """A host without Open vSwitch is not judged by the agents that need one."""
        kinds = self._kinds if on_open_vswitch else self._kinds - _ON_OPEN_VSWITCH
        if not kinds:
            return None
        alike = self._alike.get(_short(service), [])
        alike = [each for each in alike if each.kind in kinds] or [
            each for each in alike if each.kind in _DIRECT
        ]
        own = [each for each in alike if each.host == service]
        if any(each.alive for each in own):
            return None
        others = sorted(alike, key=lambda each: (not each.alive, each.host))
        # A dead agent of the right name beside a live one of another has been renamed.
        if others and (others[0].alive or not own):
            return Fault(_MISNAMED, others[0].host)
        return Fault(_DEAD if own else _ABSENT)

    def keeps_out(self, fault: Fault | None) -> bool:
        """Whether to disable a host for it. Where most agents are dead, the cause is Neutron's or
        its bus's, and disabled hosts would outlast it."""
        return fault is not None and not self._most_are_dead

    def fault_in(self, plan: Plan, pool: str, service: str) -> Fault | None:
        return self.fault(service, plan.pools[pool].settings.network_agent.ovsdb != "none")

    def unread_finding(self) -> Iterator[Finding]:
        if self.unread:
            message = f"it is not known whether ports can be bound on the hosts: {self.unread}"
            remedy = "Let this machine reach Neutron, as a user with the admin role."
            yield Finding(UNREAD, Severity.WARNING, message, remedy=remedy)


def fault_findings(
    faults: Mapping[str, Fault], severity: Severity, outcome: str = "", then: str = ""
) -> Iterator[Finding]:
    """`faults` is by host. `outcome` ends each message, and `then` each remedy."""
    for cause, remedy in _REMEDIES.items():
        if hosts := tuple(sorted(name for name in faults if faults[name].cause == cause)):
            pairs = (f"{near} for {name}" for name in hosts if (near := faults[name].near_miss))
            names = f" ({name_some(pairs, 5)})" if cause == _MISNAMED else ""
            message = f"{cause}{names}, so it binds no port there{outcome}"
            yield Finding(RULE, severity, message, hosts, remedy=f"{remedy} {then}".rstrip())


def _short(host: str) -> str:
    return host.partition(".")[0].lower()
