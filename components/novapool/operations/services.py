"""Takes a host out of scheduling, and puts it back.

The reason on the disabled service is all that is remembered. Nova writes it together with the
status, so there is no moment at which a killed run would forget a host. A service that someone else
has disabled is never written to.
"""

from novapool.cloud.network_agents import fault_findings
from novapool.cloud.nova_admin import DRAINED, NO_AGENT, ROLLING
from novapool.operations.run import Run
from novapool.operations.site import LiveHost
from novapool.plan import Severity

_RANKS = (NO_AGENT, ROLLING, DRAINED)
"""A later mark replaces an earlier one, whose owner would enable the host too soon."""


def mark_of(host: LiveHost) -> str | None:
    """Our reason, if we disabled the host."""
    service = host.service
    ours = service and not service.enabled and service.reason in _RANKS
    return service.reason if service and ours else None


def take_out(run: Run, host: LiveHost, mark: str) -> None:
    host = run.site.again(host)
    service = host.service
    outranks = mark_of(host) in _RANKS[: _RANKS.index(mark)]
    # A service that has disabled itself would enable itself in the middle of our work.
    if service and (service.enabled or service.lost_libvirt or outranks):
        run.before_change()
        run.site.nova.disable(service, mark)
        run.say(f"{host.name}: disabled its service")


def put_back(run: Run, host: LiveHost, *marks: str) -> None:
    host = run.site.again(host)
    if not (host.service and mark_of(host) in marks):
        return
    run.before_change(undoes=True)
    agents = run.site.agents()
    fault = agents.fault_in(run.site.plan, host.pool, host.service_name)
    if fault and host.pods and agents.keeps_out(fault):
        run.site.nova.disable(host.service, NO_AGENT)
        outcome, then = "; the service stays disabled", "The first `pulumi up` after enables it."
        run.report(*fault_findings({host.name: fault}, Severity.WARNING, outcome, then))
    else:
        run.site.nova.enable(host.service)
        run.report(*agents.unread_finding())
        run.say(f"{host.name}: enabled its service")
