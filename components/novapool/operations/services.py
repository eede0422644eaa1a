"""Takes a host out of scheduling, and puts it back.

The reason on the disabled service is all that is remembered. Nova writes it together with the
status, so there is no moment at which a killed run would forget a host. A service that someone else
has disabled is never written to.
"""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

from novapool.cloud.connections import CloudError
from novapool.cloud.neutron import read_agents
from novapool.cloud.nova import Nova
from novapool.operations.run import Run
from novapool.plan import Plan
from novapool.rules import network
from novapool.rules.model import Finding
from novapool.snapshot import MARKS, NO_AGENT, LiveHost, Service, Snapshot


def take_out(run: Run, host: LiveHost, mark: str) -> None:
    host = run.site.again(host)
    service = host.service
    outranks = host.mark in MARKS[: MARKS.index(mark)]
    # A service that has disabled itself would enable itself in the middle of our work.
    if service and (service.enabled or service.lost_libvirt or outranks):
        run.before_change()
        run.site.nova.disable(service, mark)
        run.say(f"{host.name}: disabled its service")


def put_back(run: Run, host: LiveHost, *marks: str) -> None:
    host = run.site.again(host)
    if not (host.service and host.mark in marks):
        return
    run.before_change(undoes=True)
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


def _switch(nova: Nova, host: str, service: Service) -> None:
    """Enables a service that `up` has disabled, and disables any other."""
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


def gate_hosts(plan: Plan, nova: Nova, hosts: Collection[str], dry: bool) -> list[Finding]:
    """Keeps builds off the hosts on which Neutron would fail them, from one `up` to a later one."""
    snapshot = Snapshot(agents=read_agents(nova.neutron), services=nova.compute_services())
    changing, findings = network.gate(plan, snapshot, hosts, dry)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda host: _switch(nova, host, changing[host]), () if dry else changing))
    return findings
