"""Replaces the outdated pods of `OnDelete` DaemonSets, wave by wave.

It keeps no list of its own: what is left to do shows in the pods and in Nova's services.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from novapool.cloud.nova_admin import ROLLING
from novapool.operations import services
from novapool.operations.drain import Drainer
from novapool.operations.replace import replace_pods
from novapool.operations.run import Stop, error, warning
from novapool.operations.site import LiveHost
from novapool.operations.waves import Task, Waves, budgets
from novapool.plan.findings import errors_in


@dataclass(frozen=True)
class Options:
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
    options: Options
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
            causes = defaultdict(list)
            for name, why in sorted(self.skipped.items()):
                causes[why].append(name)
            for why, names in causes.items():
                message, remedy = f"skipped, because {why}", "Run the rollout again later."
                self._run.report(warning("host-skipped", message, *names, remedy=remedy))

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
            marked = services.mark_of(host) == ROLLING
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
            self._guests[name] = sum(each.running for each in servers)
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
            raise Stop(
                error("canary-skipped", f"the canary cannot go first: {self.skipped[canary]}")
            )
        if self.options.drain:
            _refuse_new_certificates(outdated)
            free = self._site.free_memory() if outdated else {}
            for done, host in enumerate(outdated, 1):
                evacuation = self.drainer.plan(host, hosts, dict(free))
                run.report(*(evacuation.findings if run.dry else errors_in(evacuation.findings)))
                run.moves += evacuation.moves(host.name) if run.dry else ()
                self._site.progress(done, len(outdated))
            if stuck := sorted({name for each in errors_in(run.findings) for name in each.hosts}):
                message = "nothing was changed, because these hosts cannot be drained"
                remedy = "Leave them out with `--exclude`, and roll them without `--drain`."
                raise Stop(error("rollout-refused", message, *stuck, remedy=remedy))
        elif half := [h.name for h in outdated if services.mark_of(h) == ROLLING]:
            message = "a rollout with `--drain` has not finished these hosts"
            remedy = "Resume it with `--drain`, or give them up with `novapool drain --undo HOST`."
            raise Stop(error("rollout-refused", message, *half, remedy=remedy))
        elif left := [h.name for h in outdated if self._guests[h.name] and _gets_new_image(h)]:
            message = (
                "libvirt gets another image, and running guests keep their QEMU from the old one. "
                "Once the kubelet has deleted that, they cannot load a driver, as for a first "
                "Ceph volume"
            )
            remedy = "Afterwards, move them with `novapool drain`; `novapool status` names them."
            if not any(map(_gets_new_certificate, outdated)):
                remedy += " `--drain` does both at once."
            finding = warning("guest-image-older", message, *left, remedy=remedy)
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
        begun = services.mark_of(hosts[task.host]) == ROLLING
        if not begun and (activity := self.drainer.activity(hosts[task.host])):
            self.skipped[task.host] = activity
            return False
        self.skipped.pop(task.host, None)
        if not self.options.drain:
            return True
        # The hosts of a wave cannot take each other's guests, and share the room that is left.
        together = [each.host for each in (*wave, task) if each.zone == task.zone]
        free = self._site.free_memory()
        for name in together:
            findings = self.drainer.plan(hosts[name], hosts, free, together).findings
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
    if host.service and not host.service.id:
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
    if any(services.mark_of(host) == ROLLING for host in outdated):
        remedy += " First end the unfinished rollout with `novapool drain --undo HOST`."
    raise Stop(error("rollout-refused", message, *(h.name for h in changing), remedy=remedy))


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
