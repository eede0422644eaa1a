"""Takes a host out of scheduling, and puts it back.

The reason on the disabled service is all that is remembered. Nova writes it together with the
status, so there is no moment at which a killed run would forget a host. A service that someone else
has disabled is never written to.
"""

import threading
import time
from collections.abc import Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from novapool.cloud.connections import CloudError
from novapool.cloud.neutron import read_agents
from novapool.cloud.nova import Nova
from novapool.cloud.update import read_back
from novapool.node.enrol import JOINING
from novapool.operations.run import Run
from novapool.plan import Plan
from novapool.rules import network, status
from novapool.rules.model import Finding
from novapool.rules.update import after, required_traits
from novapool.snapshot import NO_AGENT, LiveHost, Service, Snapshot

_PARALLEL = 8


def take_out(run: Run, host: LiveHost, mark: str) -> None:
    service = run.site.again(host).service
    if service and service.id and service.yields_to(mark):
        run.before_change(undoes=True)
        run.site.nova.disable(service, service.reason_for(mark))
        run.say(f"{host.name}: disabled its service")


def put_back(run: Run, host: LiveHost, *marks: str) -> None:
    host = run.site.again(host)
    if not (host.service and host.mark in marks):
        return
    run.before_change(undoes=True)
    if host.service.is_joining:
        run.site.nova.disable(host.service, JOINING)
        message = "it stays disabled, because no `pulumi up` has put it in its zone and pool yet"
        run.report(status.host_joining.rule(message, host.name))
        return
    agents = run.site.agents()
    fault = agents.fault_in(run.site.plan, host.pool, host.service_name)
    if fault and host.pods and agents.keeps_out(fault):
        run.site.nova.disable(host.service, NO_AGENT)
        outcome, then = "; the service stays disabled", "The first `pulumi up` after enables it."
        run.report(*network.fault_findings({host.name: fault}, "warning", outcome, then))
    else:
        run.site.nova.enable(host.service)
        run.report(*network.unread(agents.unread))
        run.say(f"{host.name}: enabled its service")


class Doorman:
    """Disables each of some services as soon as it exists, also one that is not our pod's."""

    def __init__(self, nova: Nova, hosts: Collection[str]) -> None:
        self._nova, self._awaited = nova, set(hosts)
        self._pool, self._begun = ThreadPoolExecutor(_PARALLEL), list[Future[None]]()
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def open(self) -> None:
        """Returns once the services that exist are disabled. Raises CloudError."""
        self._look()
        for disabling in self._begun:
            disabling.result()
        self._watcher.start()

    def close(self) -> None:
        """Raises CloudError if one could not be disabled."""
        self._closed.set()
        self._watcher.join()
        self._look()
        self._pool.shutdown()
        for disabling in self._begun:
            disabling.result()

    def _watch(self) -> None:
        took = 0.0
        # The list of a large cloud's services is slow, and must not keep Nova busy.
        while self._awaited and not self._closed.wait(max(0.5, 4 * took)):
            began = time.monotonic()
            # The second error comes when the program ends before `close`.
            with suppress(CloudError, RuntimeError):
                self._look()
            took = time.monotonic() - began

    def _look(self) -> None:
        for host, service in self._nova.compute_services().items() if self._awaited else ():
            if host in self._awaited and service.id:
                self._awaited.remove(host)
                if service.yields_to(JOINING):
                    self._begun.append(self._pool.submit(self._nova.disable, service, JOINING))


def gate_hosts(
    plan: Plan, nova: Nova, hosts: Collection[str], joined: Collection[str] = ()
) -> list[Finding]:
    """Keeps builds off the hosts on which Neutron would fail them, from one `up` to a later one.

    `joined` are Nova's names for the hosts that no longer wait for their aggregates or their pool.
    """
    snapshot = Snapshot(agents=read_agents(nova.neutron), services=nova.compute_services())
    switches, findings = network.gate(plan, snapshot, hosts, False, joined)

    def switch(service: Service, enable: bool) -> None:
        if enable:
            nova.enable(service)
        else:
            nova.disable(service, NO_AGENT)

    with ThreadPoolExecutor(_PARALLEL) as pool:
        list(pool.map(lambda pair: switch(*pair), switches))
    return findings


def foresee_gate(
    plan: Plan, nova: Nova, hosts: Collection[str], services: Mapping[str, Service]
) -> list[Finding]:
    """What `gate_hosts` would find, given the services that have been read."""
    snapshot = Snapshot(agents=read_agents(nova.neutron), services=services)
    return network.gate(plan, snapshot, hosts, True)[1]


def admit(
    plan: Plan,
    nova: Nova,
    wanted: Mapping[str, Collection[str]],
    hosts: Collection[str],
    joined: Collection[str],
) -> list[Finding]:
    """Reads the aggregates' `wanted` members back, and enables the hosts that have `joined`.

    The provider's state can hold members that Nova refused, so only Nova's word counts.
    """
    members = {member for listed in wanted.values() for member in listed}
    held = read_back(nova, members.intersection(h.service for h in plan.hosts.values()), wanted)
    findings = list(after(plan, held, wanted))
    misplaced = {name for finding in findings for name in finding.hosts if name in plan.hosts}
    placed = set(joined).difference(plan.hosts[name].service for name in misplaced)
    # Nova's provider config adds traits and never removes one.
    for trait, owners in required_traits(plan).items():
        holders, owning = nova.providers_with(trait), set(owners)
        nova.create_trait(trait)
        for host in (h for h in plan.hosts.values() if h.managed and h.service in placed):
            provider = held.providers.get(host.service)
            if provider and (provider in holders) != (host.name in owning):
                nova.set_trait(provider, trait, held=host.name in owning)
    return findings + gate_hosts(plan, nova, hosts, placed)
