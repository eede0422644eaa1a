"""Replaces one host's outdated pods, and sees that its guests and its service outlast them."""

import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from novapool.base.words import name_some
from novapool.cloud.connections import CloudError
from novapool.cloud.site import Site
from novapool.cloud.waits import explained, stall
from novapool.operations import services
from novapool.operations.run import Run, Stop
from novapool.render.labels import LIBVIRT, NOVA_COMPUTE
from novapool.rules import outcomes, status
from novapool.rules.drain import NO_EXEC
from novapool.rules.model import Rule
from novapool.snapshot import GUESTS_LOST, LiveHost
from novapool.snapshot.pods import DaemonPod, cause_of

# Nova closes its RPC server first, and from 2026.1 then sleeps for 160 s, busy or not.
_CLOSING_SECONDS, _IDLE_GRACE = 10, 15


def replace_pods(
    run: Run,
    host: LiveHost,
    seconds: float,
    chosen: Callable[[LiveHost], Mapping[str, DaemonPod]],
    activity: Callable[[LiveHost], str | None],
    unready: Rule = status.pod_unready.rule,
) -> None:
    """Raises Stop. Pods that an earlier run has deleted are only waited for."""
    site, fleet = run.site, run.site.plan.fleet
    host = site.again(host)
    pods = chosen(host)
    guests = _guests_before(site, host) if LIBVIRT in pods else ()
    for component, pod in pods.items():
        if pod.outdated:
            run.before_change()
            run.say(f"{host.name}: replacing {pod.name or component}")
            if host.moving_to and component == NOVA_COMPUTE:
                site.cluster.mark(host.node, fleet.name, host.moving_to)
            _delete(site, pod)
        watch = _Successor(run, host, component, pod.uid if pod.outdated else None, activity)
        if problem := run.wait(watch.problem, seconds):
            if watch.last and watch.last.problem == problem:
                problem = explained(site.cluster, fleet.namespace, watch.last)
            stalled = stall(fleet.namespace, pod.daemon_set, seconds, problem, host.name)
            raise Stop(replace(stalled, rule=unready.id))
        # Before a new nova-compute can resume dead guests, or record them as stopped.
        if component == LIBVIRT:
            _assert_running(run, host, guests)
    expected = host.service and host.service.up
    if expected and (problem := run.wait(partial(_service_problem, site, host), seconds)):
        message = f"{seconds:g} s after the pods were ready, {problem}"
        raise Stop(status.service_down.rule(message, host.name))


def _delete(site: Site, pod: DaemonPod, **options: int) -> None:
    if pod.name:
        path = f"/api/v1/namespaces/{site.plan.fleet.namespace}/pods/{pod.name}"
        site.cluster.send("DELETE", path, {"preconditions": {"uid": pod.uid}, **options})


class _Successor:
    """The wait for the pod that follows the one with the uid `old`."""

    def __init__(
        self,
        run: Run,
        host: LiveHost,
        component: str,
        old: str | None,
        activity: Callable[[LiveHost], str | None],
    ) -> None:
        self._run, self._host, self._component, self._old = run, host, component, old
        self._activity, self._told = activity, set[str]()
        self._before = host.pods[component]
        self._hurry_at: float | None = time.monotonic() + _CLOSING_SECONDS
        self.last: DaemonPod | None = None

    def problem(self) -> str | None:
        """Says each cause of a failure once, as soon as it shows."""
        host = self._run.site.again(self._host)
        self.last = pod = host.pods.get(self._component)
        if pod is None:
            return "no DaemonSet selects the Node"
        if pod.failing and pod.problem:
            if (cause := cause_of(host.node.name, pod.problem)) not in self._told:
                self._told.add(cause)
                self._run.say(f"{host.name}: {self._component}: {pod.problem}")
        elif pod.problem and self._old and self._component == NOVA_COMPUTE:
            self._hurry()
        return pod.problem or ("the old pod is still there" if pod.uid == self._old else None)

    def _hurry(self) -> None:
        """Cuts the grace period short once Nova takes no more work, and has none."""
        if self._hurry_at and time.monotonic() > self._hurry_at and not self._activity(self._host):
            self._hurry_at = None
            with suppress(CloudError):
                _delete(self._run.site, self._before, gracePeriodSeconds=_IDLE_GRACE)


def _service_problem(site: Site, host: LiveHost) -> str | None:
    service = site.nova.compute_services(host.service_name).get(host.service_name)
    if not (service and service.up):
        return "Nova's service is down"
    return f"Nova keeps the host disabled: {service.reason}" if service.lost_libvirt else None


def _guests_before(site: Site, host: LiveHost) -> Collection[str]:
    if not (site.limits and host.libvirt and host.libvirt.outdated):
        return ()
    if host.libvirt.problem:
        return [server.id for server in site.servers([host])[host.name] if server.running]
    return _guests(site, host)


def _assert_running(run: Run, host: LiveHost, before: Collection[str]) -> None:
    site = run.site
    gone = sorted(set(before).difference(_guests(site, host))) if before else []
    servers = filter(None, map(site.nova.server, gone))
    # Nova itself powers off a server whose guest it finds dead.
    idle = (server for server in servers if server.task in (None, "powering-off"))
    if lost := [str(server) for server in idle if server.host == host.service_name]:
        message = f"guests that ran under the old libvirt pod have stopped: {name_some(lost)}"
        services.take_out(run, host, GUESTS_LOST)
        raise Stop(outcomes.GUESTS_LOST(message, host.name))


def _guests(site: Site, host: LiveHost) -> Collection[str]:
    read, unread = site.domains([host])
    if unread:
        message = f"its guests cannot be listed: {unread[host.name]}"
        raise Stop(status.host_unread.rule(message, host.name, remedy=NO_EXEC))
    return read[host.name]
