"""A whole drain or rollout: from the names that a person gave, under the lock, to its outcome."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple

from novapool.cloud.connections import CloudError
from novapool.cloud.network_agents import UNREAD
from novapool.cloud.nova_admin import ROLLING
from novapool.operations import drain
from novapool.operations.lock import Locked
from novapool.operations.rollout import Options, Rollout
from novapool.operations.routes import GRAVE_HAZARDS
from novapool.operations.run import Run, error, warning
from novapool.operations.services import mark_of
from novapool.operations.site import named

ACCEPTABLE_HAZARDS = (*GRAVE_HAZARDS, UNREAD)


class ContradictionError(Exception):
    """Two arguments name the same host in ways that cannot both hold."""


class Drained(NamedTuple):
    host: str
    service: Literal["enabled", "disabled", "unregistered", "unknown"]


def drain_host(run: Run, host: str, rules: drain.Rules, *, undo: bool) -> Drained:
    """Hosts go by their names in the fleet, in Kubernetes or in Nova."""
    hosts = run.site.hosts()
    name, *only_to = named(hosts, [host, *rules.only_to])
    if name in only_to:
        raise ContradictionError(f"--to names {name}, which is the host to drain")
    drainer, found = drain.Drainer(run, replace(rules, only_to=only_to)), hosts[name]
    _under_lock(
        run,
        f"the drain of {name}",
        lambda: drain.undo(run, found) if undo else drain.drain(drainer, found),
    )
    try:
        service = run.site.again(found).service
    except CloudError:
        return Drained(name, "unknown")
    if not service:
        return Drained(name, "unregistered")
    return Drained(name, "enabled" if service.enabled else "disabled")


def roll_out(run: Run, given: Options, rules: drain.Rules) -> Rollout:
    """Hosts go by their names in the fleet, in Kubernetes or in Nova."""
    hosts = run.site.hosts()
    options = replace(
        given,
        canary=named(hosts, [given.canary])[0] if given.canary else None,
        only=named(hosts, list(given.only)),
        excluded=named(hosts, list(given.excluded)),
    )
    if options.canary and not options.selects(options.canary):
        message = f"--canary names {given.canary}, which --host or --exclude leaves out"
        raise ContradictionError(message)
    rollout = Rollout(drain.Drainer(run, rules), options)
    _under_lock(run, "a rollout", rollout.carry_out)
    if not run.dry and rollout.waves and (run.failed.is_set() or run.interrupted.is_set()):
        _name_disabled(run)
    return rollout


def _under_lock(run: Run, doing: str, work: Callable[[], None]) -> None:
    try:
        with run.locked(doing):
            work()
    except Locked as held:
        remedy = "Wait for it, or interrupt it: it can be resumed."
        run.report(error("locked", f"nothing was changed, because {held}", remedy=remedy))
        run.failed.set()


def _name_disabled(run: Run) -> None:
    with suppress(CloudError):
        if hosts := [name for name, host in run.site.hosts().items() if mark_of(host) == ROLLING]:
            remedy = "Resume the rollout, or enable them with `novapool drain --undo HOST`."
            run.report(warning("rollout-unfinished", "hosts stay disabled", *hosts, remedy=remedy))
