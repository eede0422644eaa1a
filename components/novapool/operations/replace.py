"""Replaces one host's outdated pods, and sees that the host and its guests have come through."""

from collections.abc import Collection
from functools import partial

from novapool.base.words import name_some
from novapool.cloud.pod_faults import cause_of
from novapool.operations.drain import NO_EXEC
from novapool.operations.run import Run, Stop, error
from novapool.operations.site import LiveHost, Site
from novapool.render.labels import LIBVIRT


def replace_pods(run: Run, host: LiveHost, seconds: float) -> None:
    """Raises Stop. Pods that an earlier run has deleted are only waited for."""
    site, namespace = run.site, run.site.plan.fleet.namespace
    host = site.again(host)
    ours = {component: pod for component, pod in host.pods.items() if pod.on_delete}
    guests = _guests_before(site, host)
    for component, pod in ours.items():
        if pod.outdated:
            run.before_change()
            run.say(f"{host.name}: replacing {pod.name}")
            path = f"/api/v1/namespaces/{namespace}/pods/{pod.name}"
            site.cluster.send("DELETE", path, {"preconditions": {"uid": pod.uid}})
        old = pod.uid if pod.outdated else None
        if problem := run.wait(partial(_pod_problem, run, host, component, old, set()), seconds):
            remedy = (
                f"See `kubectl -n {namespace} describe pod`. Correct or revert the change with "
                "`pulumi up`, then run the rollout again. `--exclude` leaves a host out."
            )
            message = f"{component} is not ready after {seconds:g} s: {problem}"
            raise Stop(error("pod-unready", message, host.name, remedy=remedy))
        # Before a new nova-compute can resume dead guests, or record them as stopped.
        if component == LIBVIRT:
            _assert_running(site, host, guests)
    expected = host.service and host.service.up
    if expected and (problem := run.wait(partial(_service_problem, site, host), seconds)):
        message = f"{seconds:g} s after the pods were ready, {problem}"
        raise Stop(error("service-down", message, host.name, remedy="See nova-compute's log."))


def _pod_problem(
    run: Run, host: LiveHost, component: str, old: str | None, told: set[str]
) -> str | None:
    """Says each cause of a failure once, as soon as it shows."""
    pod = run.site.again(host).pods.get(component)
    if pod is None:
        return "no DaemonSet selects the Node"
    if pod.failing and pod.problem and (cause := cause_of(host.node.name, pod.problem)) not in told:
        told.add(cause)
        run.say(f"{host.name}: {component}: {pod.problem}")
    return pod.problem or ("the old pod is still there" if pod.uid == old else None)


def _service_problem(site: Site, host: LiveHost) -> str | None:
    service = site.nova.compute_services(host.service_name).get(host.service_name)
    if not (service and service.up):
        return "Nova's service is down"
    return f"Nova keeps the host disabled: {service.reason}" if service.lost_libvirt else None


def _guests_before(site: Site, host: LiveHost) -> Collection[str]:
    if not (site.limits and host.libvirt and host.libvirt.outdated):
        return ()
    if host.libvirt.problem:
        return [each.id for each in site.servers([host])[host.name] if each.running]
    return _guests(site, host)


def _assert_running(site: Site, host: LiveHost, before: Collection[str]) -> None:
    gone = sorted(set(before).difference(_guests(site, host))) if before else []
    servers = filter(None, map(site.nova.server, gone))
    # Nova itself powers off a server whose guest it finds dead.
    idle = (each for each in servers if each.task in (None, "powering-off"))
    if lost := [str(each) for each in idle if each.host == host.service_name]:
        message = f"guests that ran under the old libvirt pod have stopped: {name_some(lost)}"
        remedy = "Unless their owners stopped them, start them, and go on only with `--drain`."
        raise Stop(error("guests-lost", message, host.name, remedy=remedy))


def _guests(site: Site, host: LiveHost) -> Collection[str]:
    read, unread = site.domains([host])
    if unread:
        message = f"its guests cannot be listed: {unread[host.name]}"
        raise Stop(error("host-unread", message, host.name, remedy=NO_EXEC))
    return read[host.name]
