"""Which hosts Neutron can bind ports on: those with a live layer-2 agent under Nova's name."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from novapool.base.data import grouped
from novapool.plan import Plan


class Agent(NamedTuple):
    host: str
    kind: str
    alive: bool


_ON_OPEN_VSWITCH = {"OVN Controller agent", "OVN Controller Gateway agent", "Open vSwitch agent"}
_SWITCHES = _ON_OPEN_VSWITCH | {"Linux bridge agent", "Calico per-host agent (felix)"}

# These bind only ports of their own type, so they do not make up for a switch's agent that is
# dead or misnamed. They also run beside backends that have no agents.
_DIRECT = {"NIC Switch agent", "Macvtap agent"}


@dataclass(frozen=True)
class Fault:
    cause: Literal["misnamed", "dead", "absent"]
    near_miss: str | None = None

    def __str__(self) -> str:
        near = f" It has one called {self.near_miss}." if self.near_miss else ""
        return f"Neutron has no live layer-2 agent under Nova's name for it.{near}"


class NetworkAgents:
    def __init__(self, agents: Iterable[Agent] = (), unread: str | None = None) -> None:
        self.unread = unread
        """Why Neutron was not read. No host then has a fault, and none is known to be sound."""
        binding = [agent for agent in agents if agent.kind in _SWITCHES | _DIRECT]
        switches = [agent for agent in binding if agent.kind in _SWITCHES]
        self._alike = grouped((_short(agent.host), agent) for agent in binding)
        self._kinds = {agent.kind for agent in switches}
        self._most_are_dead = 2 * sum(agent.alive for agent in switches) < len(switches)

    def fault(self, service: str, on_open_vswitch: bool = True) -> Fault | None:
        """A host without Open vSwitch is not judged by the agents that need one."""
        kinds = self._kinds if on_open_vswitch else self._kinds - _ON_OPEN_VSWITCH
        if not kinds:
            return None
        near = self._alike.get(_short(service), [])
        alike = [a for a in near if a.kind in kinds] or [a for a in near if a.kind in _DIRECT]
        own = [agent for agent in alike if agent.host == service]
        if any(agent.alive for agent in own):
            return None
        others = sorted(alike, key=lambda agent: (not agent.alive, agent.host))
        # A dead agent of the right name beside a live one of another has been renamed.
        if others and (others[0].alive or not own):
            return Fault("misnamed", others[0].host)
        return Fault("dead" if own else "absent")

    def keeps_out(self, fault: Fault | None) -> bool:
        """Whether to disable a host for it. Where most agents are dead, the cause is Neutron's or
        its bus's, and disabled hosts would outlast it."""
        return fault is not None and not self._most_are_dead

    def fault_in(self, plan: Plan, pool: str, service: str) -> Fault | None:
        return self.fault(service, plan.pools[pool].settings.network_agent.ovsdb != "none")


def _short(host: str) -> str:
    return host.partition(".")[0].lower()
