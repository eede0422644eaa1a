"""Keeps builds off the hosts on which Neutron would fail them, from one `up` to a later one."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor

from novapool.cloud.connections import CloudError
from novapool.cloud.network_agents import RULE, Fault, NetworkAgents, fault_findings
from novapool.cloud.nova_admin import NO_AGENT, NovaAdmin, Service
from novapool.plan import Finding, Plan, Severity


def gate_hosts(plan: Plan, nova: NovaAdmin, hosts: Collection[str], dry: bool) -> list[Finding]:
    """Disables those of the hosts that lack an agent, and enables those that have got one.

    It writes to no service that someone else has disabled, or whose pod is someone else's.
    """
    agents = NetworkAgents.read(nova)
    if agents.unread:
        return list(agents.unread_finding())
    services = nova.compute_services()
    faults: dict[bool, dict[str, Fault]] = defaultdict(dict)
    freed, changing = [], {}
    for host in (plan.hosts[name] for name in hosts):
        service = services.get(host.service)
        if not (host.runs_compute and service and service.id):
            continue
        held = not service.enabled and service.reason == NO_AGENT
        if fault := agents.fault_in(plan, host.pool, host.service):
            # A host that is down altogether gets its agent back when it returns.
            lasting = agents.keeps_out(fault) and (service.up or not fault.is_dead)
            if lasting and host.managed and (service.enabled or service.lost_libvirt):
                held = True
                changing[host.service] = service
            faults[held][host.name] = fault
        elif held:
            freed.append(host.name)
            changing[host.service] = service
    if not dry:
        _switch(nova, changing)

    kept_out = "`up` keeps their services disabled" if dry else "their services are disabled"
    findings = [
        *fault_findings(
            faults[True], Severity.WARNING, f"; {kept_out}", "The first `up` after enables them."
        ),
        *fault_findings(
            faults[False], Severity.WARNING, then="Builds fail there while they are enabled."
        ),
    ]
    if freed:
        message = "hosts have their layer-2 agents now, so this `up` enables their services"
        findings.append(Finding(RULE, Severity.INFO, message, tuple(freed)))
    return findings


def _switch(nova: NovaAdmin, services: Mapping[str, Service]) -> None:
    """Enables those that we hold, and disables the others."""

    def switch(host: str) -> None:
        service = services[host]
        enable = not service.enabled and service.reason == NO_AGENT
        try:
            if enable:
                nova.enable(service)
            else:
                nova.disable(service, NO_AGENT)
        except CloudError:
            # Nova saves the change, then waits for a nova-compute that this `up` may be replacing.
            now = nova.compute_services(host).get(host)
            if not (now and (now.enabled if enable else now.reason == NO_AGENT)):
                raise

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(switch, services))
