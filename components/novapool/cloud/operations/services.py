"""Takes a host out of scheduling, and puts it back.

The reason on the disabled service is all that is remembered. Nova writes it together with the
status, so there is no moment at which a killed run would forget a host. A service that someone else
has disabled is never written to.
"""

from novapool.cloud.operations.run import Run
from novapool.cloud.operations.site import LiveHost

# These stand in running clouds, so they may not change.
DRAINED = "novapool drain: `novapool drain --undo` enables it again"
ROLLING = "novapool rollout: enabled again when the rollout has finished this host"


def mark_of(host: LiveHost) -> str | None:
    """DRAINED or ROLLING, if we disabled the host."""
    service = host.service
    ours = service and not service.enabled and service.reason in (DRAINED, ROLLING)
    return service.reason if service and ours else None


def take_out(run: Run, host: LiveHost, mark: str) -> None:
    host = run.site.again(host)
    service = host.service
    outranks = (mark, mark_of(host)) == (DRAINED, ROLLING)
    # A service that has disabled itself would enable itself in the middle of our work.
    if service and (service.enabled or service.lost_libvirt or outranks):
        run.before_change()
        run.site.nova.disable(service, mark)
        run.say(f"{host.name}: disabled its service")


def put_back(run: Run, host: LiveHost, *marks: str) -> None:
    host = run.site.again(host)
    if host.service and mark_of(host) in marks:
        run.before_change(undoes=True)
        run.site.nova.enable(host.service)
        run.say(f"{host.name}: enabled its service")
