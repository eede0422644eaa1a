"""Replaces the outdated pods of `OnDelete` DaemonSets, wave by wave.

It keeps no list of its own: what is left to do shows in the pods and in Nova's services.
"""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from novapool.base.data import grouped
from novapool.base.words import name_some
from novapool.cloud.connections import CloudError
from novapool.cloud.site import Site, named
from novapool.operations import services
from novapool.operations.drain import Drainer, first_choices
from novapool.operations.run import ContradictionError, Run, Stop
from novapool.render.labels import LIBVIRT
from novapool.rules import outcomes, status
from novapool.rules.drain import NO_EXEC
from novapool.rules.model import errors_in
from novapool.schedule.evacuation import DrainOptions
from novapool.schedule.waves import Task, Waves, budgets
from novapool.snapshot import ROLLING, LiveHost
from novapool.snapshot.pods import cause_of


@dataclass(frozen=True)
class RolloutOptions:
    seconds: float
    """For a pod to be replaced."""
    drain: bool = False
    per_zone: str = "1"
    canary: str | None = None
    only: Collection[str] = ()
    excluded: Collection[str] = ()
    limit: int | None = None

    def selects(self, host: str) -> bool:
        return host not in self.excluded and (not self.only or host in self.only)


@dataclass
class Rollout:
    drainer: Drainer
    options: RolloutOptions
    waves: list[list[str]] = field(default_factory=list)
    done: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    wanted: set[str] = field(default_factory=set)
    """Every selected host that has had something to do."""

    def __post_init__(self) -> None:
        self._run, self._site = self.drainer.run, self.drainer.run.site
        self._guests: dict[str, int] = {}
        self._passed_over: set[str] = set()

    def carry_out(self) -> None:
        try:
            self._roll()
        finally:
            for why, names in grouped((why, h) for h, why in sorted(self.skipped.items())).items():
                self._run.report(outcomes.HOST_SKIPPED(f"skipped, because {why}", *names))

    def _roll(self) -> None:
        run, options, order = self._run, self.options, Waves(self.options.canary)
        hosts = self._site.hosts()
        self._check(self._tasks(hosts), hosts)
        while (most := options.limit and options.limit - len(self.done)) != 0:
            budget = budgets(options.per_zone, (host.zone for host in hosts.values()))
            wave = order.next(self._tasks(hosts), budget, partial(self._admit, hosts, set()), most)
            if not wave:
                return
            self.waves.append([task.host for task in wave])
            if run.dry:
                self.done += self.waves[-1]
            else:
                run.say(f"wave {len(self.waves)}: {', '.join(self.waves[-1])}")
                self._do_wave([hosts[task.host] for task in wave])
                if run.failed.is_set():
                    return
                hosts = self._site.hosts()
            for task in wave:
                if task.host in self.done:
                    order.record(task)

    def _tasks(self, hosts: Mapping[str, LiveHost]) -> list[Task]:
        chosen = []
        for name, host in hosts.items():
            left_out = not self.options.selects(name)
            pods = [pod for pod in host.pods.values() if pod.on_delete]
            marked = host.mark == ROLLING
            why_not = _why_skipped(host)
            needs_work = marked or any(p.outdated or (p.problem and not why_not) for p in pods)
            if left_out or not needs_work or name in self.done or name in self._passed_over:
                continue
            self.wanted.add(name)
            if why_not:
                self.skipped[name] = why_not
            else:
                chosen.append((host, pods, marked))
        uncounted = [host for host, _, _ in chosen if host.name not in self._guests]
        for name, servers in self._site.servers(uncounted).items():
            self._guests[name] = sum(server.running for server in servers)
        arrived = [] if self._run.dry else [move.destination for move in self._run.moves]
        return [
            Task(
                host.name,
                host.zone,
                frozenset(f"{pod.daemon_set} {pod.newest}" for pod in pods if pod.outdated),
                self._guests[host.name] + arrived.count(host.name),
                unfinished=marked or any(pod.problem and not pod.outdated for pod in pods),
                broken=any(pod.problem for pod in pods),
            )
            for host, pods, marked in chosen
        ]

    def _check(self, tasks: Sequence[Task], hosts: Mapping[str, LiveHost]) -> None:
        """Stops before the first change if a later host is sure to fail."""
        run, outdated = self._run, [hosts[task.host] for task in tasks if task.revisions]
        if (canary := self.options.canary) in self.skipped:
            message = f"the canary cannot go first: {self.skipped[canary]}"
            raise Stop(outcomes.CANARY_SKIPPED(message))
        if self.options.drain:
            _refuse_new_certificates(outdated)
            for evacuation, findings in self.drainer.plan(outdated, hosts) if outdated else ():
                run.report(*(findings if run.dry else errors_in(findings)))
                run.moves += first_choices(evacuation) if run.dry else ()
            if stuck := sorted({name for found in errors_in(run.findings) for name in found.hosts}):
                message = "nothing was changed, because these hosts cannot be drained"
                raise Stop(outcomes.ROLLOUT_REFUSED(message, *stuck))
        elif half := [h.name for h in outdated if h.mark == ROLLING]:
            message = "a rollout with `--drain` has not finished these hosts"
            remedy = "Resume it with `--drain`, or give them up with `novapool drain --undo HOST`."
            raise Stop(outcomes.ROLLOUT_REFUSED(message, *half, remedy=remedy))
        elif left := [h.name for h in outdated if self._guests[h.name] and _gets_new_image(h)]:
            message = (
                "libvirt gets another image, and running guests keep their QEMU from the old one. "
                "Once the kubelet has deleted that, they cannot load a driver, as for a first "
                "Ceph volume"
            )
            remedy = "Afterwards, move them with `novapool drain`; `novapool status` names them."
            if not any(map(_gets_new_certificate, outdated)):
                remedy += " `--drain` does both at once."
            finding = status.guest_image_older.rule(message, *left, remedy=remedy)
            run.report(finding)
            if not run.dry:
                run.say(str(finding))

    def _admit(
        self, hosts: Mapping[str, LiveHost], full: set[str], task: Task, wave: Sequence[Task]
    ) -> bool:
        """`full` gathers the zones that can spare no further host in this wave."""
        if task.zone in full:
            return False
        # On a host that is half drained, a migration is waited for: it is likely to be our own.
        begun = hosts[task.host].mark == ROLLING
        if not begun and (activity := self.drainer.activity(hosts[task.host])):
            self.skipped[task.host] = activity
            return False
        self.skipped.pop(task.host, None)
        if not self.options.drain:
            return True
        # The hosts of a wave cannot take each other's guests, and share the room that is left.
        together = [hosts[other.host] for other in (*wave, task) if other.zone == task.zone]
        for _, findings in self.drainer.plan(together, hosts, together=True):
            if errors_in(findings):
                if len(together) == 1:
                    raise Stop(*findings)
                full.add(task.zone)
                return False
        return True

    def _do_wave(self, wave: Sequence[LiveHost]) -> None:
        # First all of them, so that none is chosen for another's guests.
        for host in wave if self.options.drain else ():
            if _has_outdated(host):
                services.take_out(self._run, host, ROLLING)
        with ThreadPoolExecutor(len(wave)) as pool:
            try:
                list(pool.map(self._do_host, wave))
            except BaseException:
                self._run.interrupted.set()
                raise

    def _do_host(self, host: LiveHost) -> None:
        with self._run.recording(host.name):
            if _has_outdated(host):
                if self.options.drain:
                    self.drainer.empty(host, ROLLING)
                elif activity := self.drainer.activity(host):
                    self.skipped[host.name] = activity
                    self._passed_over.add(host.name)
                    return
            replace_pods(self._run, host, self.options.seconds)
            services.put_back(self._run, host, ROLLING)
            self.done.append(host.name)
            self.skipped.pop(host.name, None)
            self._run.say(f"{host.name}: done")


def _why_skipped(host: LiveHost) -> str | None:
    if host.maintenance:
        return "it is marked `maintenance`"
    if host.is_in_dead_cell:
        return "its cell is down, so Nova shows neither its servers nor its migrations"
    return None if host.node.ready else "its Node is NotReady"


def _refuse_new_certificates(outdated: Sequence[LiveHost]) -> None:
    if not (changing := [host for host in outdated if _gets_new_certificate(host)]):
        return
    message = (
        "nothing was changed, because the new libvirt pods give QEMU another kind of certificate, "
        "and no guest can live-migrate between an old pod and a new one"
    )
    remedy = "Run `novapool rollout` without `--drain`, which restarts no guest."
    if any(host.mark == ROLLING for host in outdated):
        remedy += " First end the unfinished rollout with `novapool drain --undo HOST`."
    raise Stop(outcomes.ROLLOUT_REFUSED(message, *(h.name for h in changing), remedy=remedy))


def _gets_new_certificate(host: LiveHost) -> bool:
    pod = host.libvirt
    return bool(pod and pod.outdated and pod.own_certificate != pod.next_own_certificate)


def _gets_new_image(host: LiveHost) -> bool:
    pod = host.libvirt
    if not (pod and pod.outdated and pod.image and pod.next_image):
        return False
    return not pod.image.is_build(pod.next_image)


def _has_outdated(host: LiveHost) -> bool:
    return any(pod.outdated and pod.on_delete for pod in host.pods.values())


def roll_out(run: Run, given: RolloutOptions, draining: DrainOptions) -> Rollout:
    """Hosts go by their names in the fleet, in Kubernetes or in Nova."""
    hosts = run.site.hosts()
    options = replace(
        given,
        canary=named(hosts, [given.canary])[0] if given.canary else None,
        only=named(hosts, given.only),
        excluded=named(hosts, given.excluded),
    )
    if options.canary and not options.selects(options.canary):
        message = f"--canary names {given.canary}, which --host or --exclude leaves out"
        raise ContradictionError(message)
    rollout = Rollout(Drainer(run, draining), options)
    run.under_lock("a rollout", rollout.carry_out)
    if not run.dry and rollout.waves and (run.failed.is_set() or run.interrupted.is_set()):
        _name_disabled(run)
    return rollout


def _name_disabled(run: Run) -> None:
    with suppress(CloudError):
        if hosts := [name for name, host in run.site.hosts().items() if host.mark == ROLLING]:
            remedy = "Resume the rollout, or enable them with `novapool drain --undo HOST`."
            run.report(status.rollout_unfinished.rule("hosts stay disabled", *hosts, remedy=remedy))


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
            raise Stop(status.pod_unready.rule(message, host.name, remedy=remedy))
        # Before a new nova-compute can resume dead guests, or record them as stopped.
        if component == LIBVIRT:
            _assert_running(site, host, guests)
    expected = host.service and host.service.up
    if expected and (problem := run.wait(partial(_service_problem, site, host), seconds)):
        message = f"{seconds:g} s after the pods were ready, {problem}"
        raise Stop(status.service_down.rule(message, host.name))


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
        return [server.id for server in site.servers([host])[host.name] if server.running]
    return _guests(site, host)


def _assert_running(site: Site, host: LiveHost, before: Collection[str]) -> None:
    gone = sorted(set(before).difference(_guests(site, host))) if before else []
    servers = filter(None, map(site.nova.server, gone))
    # Nova itself powers off a server whose guest it finds dead.
    idle = (server for server in servers if server.task in (None, "powering-off"))
    if lost := [str(server) for server in idle if server.host == host.service_name]:
        message = f"guests that ran under the old libvirt pod have stopped: {name_some(lost)}"
        raise Stop(outcomes.GUESTS_LOST(message, host.name))


def _guests(site: Site, host: LiveHost) -> Collection[str]:
    read, unread = site.domains([host])
    if unread:
        message = f"its guests cannot be listed: {unread[host.name]}"
        raise Stop(status.host_unread.rule(message, host.name, remedy=NO_EXEC))
    return read[host.name]
