"""Replaces outdated pods and moves hosts between pools, wave by wave, for `up` and `rollout`.

It keeps no list of its own: what is left to do shows in the pods and in Nova's services.
"""

import math
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from novapool.base.data import grouped
from novapool.cloud.site import named
from novapool.operations import services
from novapool.operations.campaign import Campaign
from novapool.operations.drain import Drainer
from novapool.operations.replace import replace_pods
from novapool.operations.run import ContradictionError, Stop
from novapool.rules import outcomes, status
from novapool.rules.model import Level, errors_in
from novapool.schedule.model import Request
from novapool.schedule.waves import Task, Waves, budgets
from novapool.snapshot import GUESTS_LOST, RESTARTING, ROLLING, LiveHost
from novapool.snapshot.pods import DaemonPod
from novapool.snapshot.survey import DEAD_CELL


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


class Rollout(Campaign):
    def __init__(self, drainer: Drainer, options: RolloutOptions) -> None:
        super().__init__(drainer)
        self.options = options
        self._guests: dict[str, int] = {}
        self._passed_over: set[str] = set()
        self._order, self._wave = Waves(options.canary), list[Task]()
        self._marks = [RESTARTING, *([] if options.is_up else [ROLLING])]
        self._marks += [GUESTS_LOST] if options.drain else []

    def carry_out(self) -> None:
        try:
            hosts = self._site.hosts()
            if not self.options.is_up:
                self._check(self._tasks(hosts), hosts)
            self._play(hosts)
        finally:
            self._record_wave()
            for why, names in grouped((why, h) for h, why in sorted(self.skipped.items())).items():
                if not self.options.is_up:
                    message = f"skipped, because {why}"
                    self.run.report(outcomes.HOST_SKIPPED(message, *names, level="warning"))
                elif self._passed_over.intersection(names):
                    message = f"hosts keep their old pods: after {self.options.seconds:g} s, {why}"
                    self.run.report(outcomes.HOST_BUSY(message, *names))
                else:
                    # In a cell that is down the hosts may be at work, and nothing shows it.
                    level: Level = "error" if why == DEAD_CELL else "warning"
                    message, remedy = f"left as it is, because {why}", "Run `up` again later."
                    self.run.report(
                        outcomes.HOST_SKIPPED(message, *names, remedy=remedy, level=level)
                    )

    @property
    def proven(self) -> set[str]:
        """The DaemonSets whose newest pod has become ready on a host."""
        return {revision.partition(" ")[0] for revision in self._order.proven}

    def _record_wave(self) -> None:
        for task in (task for task in self._wave if task.host in self.done):
            self._order.record(task)

    def _next_wave(self, hosts: Mapping[str, LiveHost]) -> tuple[Sequence[str], int]:
        options, order = self.options, self._order
        self._record_wave()
        if (most := options.limit and options.limit - len(self.done)) == 0:
            return (), 0
        budget = budgets(options.per_zone, (host.zone for host in hosts.values()))
        tasks = self._tasks(hosts)
        if options.drain and all(task.revisions for task in tasks):
            self._wave = self._next_to_drain(tasks, hosts)
            return [task.host for task in self._wave], len(self.drainer.ahead) + 1
        self._wave = order.next(tasks, budget, partial(self._is_free, hosts), most)
        if self._wave and time.monotonic() > options.deadline:
            message = "`timeouts.up` is over, and these hosts still have their old pods"
            raise Stop(outcomes.OUT_OF_TIME(message, *(task.host for task in tasks)))
        return [task.host for task in self._wave], order.left(tasks, budget)

    def _next_to_drain(self, tasks: Sequence[Task], hosts: Mapping[str, LiveHost]) -> list[Task]:
        while wave := self.drainer.next_wave(self._request(tasks, hosts)):
            chosen = [task for task in tasks if task.host in wave.hosts]
            if not (busy := [task for task in chosen if not self._is_free(hosts, task)]):
                self.run.moves += self.drainer.named(wave.moves) if self.run.dry else ()
                return chosen
            self._passed_over.update(task.host for task in busy)
            tasks = [task for task in tasks if task not in busy]
            self.drainer.plan_again(self._request(tasks, hosts), f"{busy[0].host} is busy")
        return []

    def _request(self, tasks: Sequence[Task], hosts: Mapping[str, LiveHost]) -> Request:
        limit = self.options.limit
        outdated = {name for name, host in hosts.items() if self._has_outdated(host)}
        return Request(
            [task.host for task in tasks],
            per_zone=self.options.per_zone,
            first=[task.host for task in tasks if task.unfinished and hosts[task.host].mark],
            later=outdated.difference(self.done),
            admits=self._order.admitting(tasks, limit and limit - len(self.done)),
        )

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
        arrived = Counter(move.destination for move in self.run.moves)
        sizes = {name: len(pool.hosts) for name, pool in plan.pools.items()}
        return [
            Task(
                host.name,
                host.zone,
                frozenset(f"{pod.daemon_set} {pod.newest}" for pod in pods if pod.outdated),
                self._guests[host.name] + arrived[host.name],
                unfinished=marked or any(pod.problem and not pod.outdated for pod in pods),
                broken=any(pod.problem for pod in pods),
                pool=plan.hosts[host.name].pool if host.name in plan.hosts else host.pool,
                cap=self._cap(host, sizes),
            )
            for host, pods, marked in chosen
        ]

    def _check(self, tasks: Sequence[Task], hosts: Mapping[str, LiveHost]) -> None:
        """Stops before the first change if a later host is sure to fail."""
        run, outdated = self.run, [hosts[task.host] for task in tasks if task.revisions]
        if (canary := self.options.canary) in self.skipped:
            message = f"the canary cannot go first: {self.skipped[canary]}"
            raise Stop(outcomes.CANARY_SKIPPED(message))
        if self.options.drain:
            _refuse_new_certificates(outdated)
            if outdated:
                request = self._request([task for task in tasks if task.revisions], hosts)
                findings = self.drainer.findings(self.drainer.plan(request))
                run.report(*(findings if run.dry else errors_in(findings)))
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

    def _is_free(self, hosts: Mapping[str, LiveHost], task: Task) -> bool:
        """`up` waits for a busy host. On one that is half drained, a migration is likely ours."""
        host = hosts[task.host]
        if not (self.options.is_up or host.mark == ROLLING):
            if activity := self.drainer.activity(host):
                self.skipped[task.host] = activity
                return False
            self.skipped.pop(task.host, None)
        return True

    def _begin(self, wave: Sequence[LiveHost]) -> None:
        if self.options.drain:
            self.drainer.take_out(list(filter(self._has_outdated, wave)), ROLLING)

    def _work_on(self, host: LiveHost) -> bool:
        if self._has_outdated(host):
            if self.options.drain:
                self.drainer.empty(host, ROLLING)
            elif not self._quieten(host):
                return False
        unready = outcomes.ROLLOUT if self.options.is_up else status.pod_unready.rule
        seconds, activity = self.options.seconds, self.drainer.activity
        replace_pods(self.run, host, seconds, self._pods, activity, unready)
        services.put_back(self.run, host, *self._marks)
        return True

    def _quieten(self, host: LiveHost) -> bool:
        """Takes the host out of scheduling. False, and it is back, if it stays busy."""
        run, is_quiet = self.run, False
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
        return DEAD_CELL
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


def roll_out(drainer: Drainer, given: RolloutOptions) -> Rollout:
    """The canary and the excluded go by their names in the fleet, in Kubernetes or in Nova."""
    run, hosts = drainer.run, drainer.run.site.hosts()
    options = replace(
        given,
        canary=named(hosts, [given.canary])[0] if given.canary else None,
        excluded=named(hosts, given.excluded),
    )
    if options.canary and not options.selects(options.canary):
        message = f"--canary names {given.canary}, which the selection or --exclude leaves out"
        raise ContradictionError(message)
    rollout = Rollout(drainer, options)
    run.under_lock("a rollout", rollout.carry_out)
    remedy = "Resume the rollout, or enable them with `novapool drain --undo HOST`."
    rollout.name_disabled(status.rollout_unfinished.rule, remedy, RESTARTING, ROLLING)
    return rollout
