"""Replaces outdated pods and moves hosts between pools, wave by wave, for `up` and `rollout`.

It keeps no list of its own: what is left to do shows in the pods and in Nova's services.
"""

import math
import time
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from novapool.base.data import grouped
from novapool.cloud.connections import CloudError
from novapool.cloud.site import named
from novapool.cloud.waits import time_left
from novapool.operations import services
from novapool.operations.drain import Drainer, first_choices
from novapool.operations.replace import replace_pods
from novapool.operations.run import ContradictionError, Run, Stop
from novapool.rules import outcomes, status
from novapool.rules.model import Level, errors_in
from novapool.schedule.evacuation import DrainOptions
from novapool.schedule.waves import Task, Waves, budgets
from novapool.snapshot import GUESTS_LOST, RESTARTING, ROLLING, LiveHost
from novapool.snapshot.pods import DaemonPod

_DEAD_CELL = "its cell is down, so Nova shows neither its servers nor its migrations"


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
    daemon_sets: Collection[str] | None = None
    """Those of `up`, which waits for a busy host where the command skips it."""
    deadline: float = math.inf

    @property
    def is_up(self) -> bool:
        return self.daemon_sets is not None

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
        self._order = Waves(self.options.canary)
        self._marks = [RESTARTING, *([] if self.options.is_up else [ROLLING])]
        self._marks += [GUESTS_LOST] if self.options.drain else []

    def carry_out(self) -> None:
        try:
            self._roll()
        finally:
            for why, names in grouped((why, h) for h, why in sorted(self.skipped.items())).items():
                if not self.options.is_up:
                    message = f"skipped, because {why}"
                    self._run.report(outcomes.HOST_SKIPPED(message, *names, level="warning"))
                elif self._passed_over.intersection(names):
                    message = f"hosts keep their old pods: after {self.options.seconds:g} s, {why}"
                    self._run.report(outcomes.HOST_BUSY(message, *names))
                else:
                    # In a cell that is down the hosts may be at work, and nothing shows it.
                    level: Level = "error" if why == _DEAD_CELL else "warning"
                    message, remedy = f"left as it is, because {why}", "Run `up` again later."
                    self._run.report(
                        outcomes.HOST_SKIPPED(message, *names, remedy=remedy, level=level)
                    )

    @property
    def proven(self) -> set[str]:
        """The DaemonSets whose newest pod has become ready on a host."""
        return {revision.partition(" ")[0] for revision in self._order.proven}

    def _roll(self) -> None:
        run, options, order = self._run, self.options, self._order
        hosts, began = self._site.hosts(), time.monotonic()
        if not options.is_up:
            self._check(self._tasks(hosts), hosts)
        while (most := options.limit and options.limit - len(self.done)) != 0:
            budget = budgets(options.per_zone, (host.zone for host in hosts.values()))
            tasks = self._tasks(hosts)
            wave = order.next(tasks, budget, partial(self._admit, hosts, set()), most)
            if not wave:
                return
            if time.monotonic() > options.deadline:
                message = "`timeouts.up` is over, and these hosts still have their old pods"
                raise Stop(outcomes.OUT_OF_TIME(message, *(task.host for task in tasks)))
            each = (time.monotonic() - began) / len(self.waves) if self.waves else 0
            self.waves.append([task.host for task in wave])
            if run.dry:
                self.done += self.waves[-1]
            else:
                rest = time_left(each * order.left(tasks, budget)) if each else ""
                so_far = f"{len(self.done)} of {len(self.done) + len(tasks)} hosts are done{rest}"
                run.say(f"wave {len(self.waves)}: {', '.join(self.waves[-1])} ({so_far})")
                self._do_wave([hosts[task.host] for task in wave])
            for task in wave:
                if task.host in self.done:
                    order.record(task)
            if run.failed.is_set():
                return
            hosts = hosts if run.dry else self._site.hosts()

    def _tasks(self, hosts: Mapping[str, LiveHost]) -> list[Task]:
        plan, chosen = self._site.plan, []
        ours = {name: list(self._pods(host).values()) for name, host in hosts.items()}
        rolling = {pod.daemon_set for pods in ours.values() for pod in pods if pod.outdated}
        for name, host in hosts.items():
            pods, marked, why_not = ours[name], host.mark in self._marks, _why_skipped(host)
            # A pod that is new and not ready warns against more of its kind.
            failed = any(
                pod.problem and (pod.daemon_set in rolling or not self.options.is_up)
                for pod in pods
            )
            needs_work = marked or any(pod.outdated for pod in pods) or (failed and not why_not)
            is_over = name in self.done or name in self._passed_over
            if is_over or not (needs_work and self.options.selects(name)):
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
        sizes = {name: len(pool.hosts) for name, pool in plan.pools.items()}
        return [
            Task(
                host.name,
                host.zone,
                frozenset(f"{pod.daemon_set} {pod.newest}" for pod in pods if pod.outdated),
                self._guests[host.name] + arrived.count(host.name),
                unfinished=marked or any(pod.problem and not pod.outdated for pod in pods),
                broken=any(pod.problem for pod in pods),
                pool=plan.hosts[host.name].pool if host.name in plan.hosts else host.pool,
                cap=self._cap(host, sizes),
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
        elif lost := [name for name, host in hosts.items() if host.mark == GUESTS_LOST]:
            message = "nothing was changed, because guests stopped with these hosts' libvirt pods"
            remedy = "Go on with `--drain`, or clear the mark with `novapool drain --undo HOST`."
            raise Stop(outcomes.ROLLOUT_REFUSED(message, *lost, remedy=remedy))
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
        if task.zone in full or self.options.is_up:
            return self.options.is_up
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
            if self._has_outdated(host):
                self._run.before_change()
                services.take_out(self._run, host, ROLLING)
        with ThreadPoolExecutor(len(wave)) as pool:
            try:
                list(pool.map(self._do_host, wave))
            except BaseException:
                self._run.interrupted.set()
                raise

    def _do_host(self, host: LiveHost) -> None:
        run = self._run
        with run.recording(host.name):
            if self._has_outdated(host):
                if self.options.drain:
                    self.drainer.empty(host, ROLLING)
                elif not self._quieten(host):
                    return
            unready = outcomes.ROLLOUT if self.options.is_up else status.pod_unready.rule
            seconds, activity = self.options.seconds, self.drainer.activity
            replace_pods(run, host, seconds, self._pods, activity, unready)
            services.put_back(run, host, *self._marks)
            self.done.append(host.name)
            self.skipped.pop(host.name, None)
            run.say(f"{host.name}: done")

    def _quieten(self, host: LiveHost) -> bool:
        """Takes the host out of scheduling. False, and it is back, if it stays busy."""
        run, is_quiet = self._run, False
        services.take_out(run, host, RESTARTING)
        try:
            self.drainer.await_scheduler()
            if (activity := self.drainer.activity(host)) and self.options.is_up:
                run.say(f"{host.name}: waiting, because {activity}")
                activity = run.wait(partial(self.drainer.activity, host), self.options.seconds)
            if activity:
                self.skipped[host.name] = activity
                self._passed_over.add(host.name)
            else:
                run.before_change()
                is_quiet = True
        finally:
            if not (is_quiet or any(pod.problem for pod in host.pods.values())):
                services.put_back(run, host, RESTARTING)
        return is_quiet

    def _pods(self, host: LiveHost) -> dict[str, DaemonPod]:
        """Those that this run looks after."""
        chosen = self.options.daemon_sets
        return {
            component: pod
            for component, pod in host.pods.items()
            if (pod.on_delete if chosen is None else pod.paced and pod.daemon_set in chosen)
        }

    def _has_outdated(self, host: LiveHost) -> bool:
        return any(pod.outdated for pod in self._pods(host).values())

    def _cap(self, host: LiveHost, sizes: Mapping[str, int]) -> int | None:
        """The fleet file's limit binds `up`, and `--per-zone` the command."""
        planned = self._site.plan.hosts.get(host.name) if self.options.is_up else None
        limit = planned and self._site.plan.pools[planned.pool].settings.rollout.max_unavailable
        return budgets(limit, [""] * sizes[planned.pool])[""] if planned and limit else None


def _why_skipped(host: LiveHost) -> str | None:
    if host.maintenance:
        return "it is marked `maintenance`"
    if host.is_in_dead_cell:
        return _DEAD_CELL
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
    ours = (RESTARTING, ROLLING)
    with suppress(CloudError):
        if hosts := [name for name, host in run.site.hosts().items() if host.mark in ours]:
            remedy = "Resume the rollout, or enable them with `novapool drain --undo HOST`."
            run.report(status.rollout_unfinished.rule("hosts stay disabled", *hosts, remedy=remedy))
