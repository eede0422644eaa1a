"""Takes hosts through a reboot or other work, and lets none back in that has lost a CPU flag."""

import datetime
import os
import subprocess
import threading
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from signal import SIGKILL

from novapool.base.words import count, printable
from novapool.cloud.record import read_campaign, write_campaign
from novapool.cpu import HostCpu
from novapool.cpu.flags import listing, names
from novapool.operations import services
from novapool.operations.campaign import Campaign
from novapool.operations.drain import Drainer
from novapool.operations.run import Stop
from novapool.rules import drain as drain_rules
from novapool.rules import outcomes, status
from novapool.rules.model import Found, errors_in
from novapool.schedule.maintenance import agenda
from novapool.schedule.model import Request
from novapool.snapshot import MAINTAINING, LiveHost
from novapool.snapshot.occupancy import CampaignRecord, Departure

HOST_ARGUMENT = "{host}"


@dataclass(frozen=True)
class MaintainOptions:
    selection: str
    """The selector in words, by which a later run knows its campaign."""
    per_zone: str
    command: Sequence[str] = ()
    reboots: bool = True
    seconds: float = 3600
    """For the command, and again for the host's return."""
    until: datetime.datetime | None = None
    """No host begins after this time."""
    restarts: bool = False


class Maintenance(Campaign):
    def __init__(self, drainer: Drainer, hosts: Collection[str], options: MaintainOptions) -> None:
        super().__init__(drainer)
        self._chosen, self.options = hosts, options
        self._record = CampaignRecord(selection=options.selection, began=datetime.date.today())
        self._request, self._turn = Request(()), threading.Lock()
        self._is_paused = False
        # Of each kind of CPU, one host goes ahead of the others in its wave.
        self._scouts: dict[int, tuple[str, threading.Event]] = {}

    def carry_out(self) -> None:
        site, options, run = self._site, self.options, self.run
        fleet, hosts = site.plan.fleet, site.hosts()
        earlier = read_campaign(site.cluster, fleet)
        occupancy = site.occupancy(self._chosen, always_room=True)
        todo = agenda(
            site.plan,
            occupancy,
            self._chosen,
            options.selection,
            earlier,
            restarts=options.restarts,
        )
        if todo.conflict:
            raise Stop(outcomes.CAMPAIGN_UNFINISHED(todo.conflict))
        if kept := todo.record:
            remembered = {"begun": kept.begun, "cpus": kept.cpus}
            self._record = kept if kept.selection else self._record.model_copy(update=remembered)
        self.done, self.skipped = list(todo.done), dict(todo.skipped)
        self.wanted = {*todo.hosts, *todo.done}
        self._request = Request(todo.hosts, per_zone=options.per_zone, first=todo.begun)
        planned = self.drainer.plan(self._request, occupancy=occupancy)
        run.report(*drain_rules.skipped(self.skipped))
        if errors_in(findings := self.drainer.findings(planned)):
            raise Stop(*findings)
        run.report(*(findings if planned.schedule.blocked else ()))
        if todo.resumption:
            run.say(todo.resumption)
        self._play(hosts)
        if not (run.failed.is_set() or self._is_paused):
            # Also if hosts were left out, or next month's campaign would pass over the others.
            run.before_change()
            out = [n for n, h in site.hosts().items() if h.service and not h.service.enabled]
            write_campaign(site.cluster, fleet, self._record.ended(out))

    def _next_wave(self, hosts: Mapping[str, LiveHost]) -> tuple[Sequence[str], int]:
        left = sorted(set(self._request.hosts).difference(self.done))
        begun = set(self._request.first).difference(self.done)
        end, ahead = self.options.until, {h for wave in self.drainer.ahead for h in wave.hosts}
        if ahead and not begun & ahead and end and datetime.datetime.now(datetime.UTC) > end:
            message = f"the window has ended with {count(len(left), 'host')} still to do"
            self.run.report(outcomes.WINDOW_OVER(message, *left))
            self._is_paused = True
            return (), 0
        wave = self.drainer.next_wave(replace(self._request, hosts=left, first=begun))
        return wave.hosts if wave else (), len(self.drainer.ahead) + 1

    def _begin(self, wave: Sequence[LiveHost]) -> None:
        """The record comes first, so that no host is out of service without it."""
        cpus, begun = list(self._record.cpus), dict(self._record.begun)
        for host in wave:
            before = begun.get(host.name)
            if before and not (host.service and host.service.enabled):
                continue
            if before and before.is_started:
                flags = cpus[before.cpu]
            elif (flags := _flags(self._site.cpu(host))) not in cpus:
                cpus.append(flags)
            begun[host.name] = Departure(
                boot_id=host.node.boot_id,
                containers=tuple(pod.container for pod in host.pods.values()),
                cpu=cpus.index(flags),
                had_agent=not self._lacks_agent(host),
                is_started=bool(before and before.is_started),
            )
        self._save(begun=begun, cpus=tuple(cpus))
        for host in wave:
            self._scouts.setdefault(begun[host.name].cpu, (host.name, threading.Event()))
        self.drainer.take_out(wave, MAINTAINING)

    def _work_on(self, host: LiveHost) -> bool:
        run, before = self.run, self._record.begun[host.name]
        scout, is_back = self._scouts[before.cpu]
        try:
            self.drainer.empty(host, MAINTAINING)
            if scout != host.name and not is_back.is_set():
                run.say(f"{host.name}: empty; it waits until {scout} is back with all its flags")
                is_back.wait()
                if not run.failed.is_set():
                    self.drainer.keep_empty(host, MAINTAINING)
            if run.failed.is_set() and not before.is_worked:
                if not before.is_started:
                    services.put_back(run, host, MAINTAINING)
                return False
            if not before.is_worked:
                before = self._work(host, before)
            self._await_return(host, before)
            self._compare_flags(host, self._record.cpus[before.cpu])
        except BaseException:
            run.failed.set()
            raise
        finally:
            if scout == host.name:
                is_back.set()
        services.put_back(run, host, MAINTAINING)
        self._save(done=host.name)
        return True

    def _work(self, host: LiveHost, before: Departure) -> Departure:
        """Only a reboot of the empty host counts, so its boot id is taken now."""
        run, options = self.run, self.options
        run.before_change()
        host = self._site.again(host)
        if host.node.ready:
            containers = tuple(pod.container for pod in host.pods.values())
            before = before.model_copy(
                update={"boot_id": host.node.boot_id, "containers": containers}
            )
        before = before.model_copy(update={"is_started": True})
        if options.command:
            self._save(departure=(host.name, before))
            self._run_command(host)
        before = before.model_copy(update={"is_worked": True})
        self._save(departure=(host.name, before))
        if not options.command:
            run.say(f"{host.name}: empty; reboot it now")
        return before

    def _run_command(self, host: LiveHost) -> None:
        run, options = self.run, self.options
        arguments = [host.name if word == HOST_ARGUMENT else word for word in options.command]
        known = {"HOST": host.name, "NODE": host.node.name, "SERVICE": host.service_name}
        run.say(f"{host.name}: running {arguments[0]}")
        try:
            process = subprocess.Popen(
                arguments,
                env=os.environ | {f"NOVAPOOL_{key}": value for key, value in known.items()},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                # Ctrl-C ends the campaign, and must not cut an upgrade of packages in half.
                start_new_session=True,
            )
        except OSError as error:
            message = f"{arguments[0]} cannot be run: {error.strerror}"
            raise Stop(outcomes.COMMAND_FAILED(message, host.name)) from None

        def relay() -> None:
            for line in process.stdout or ():
                run.say(f"{host.name}: | {printable(line.rstrip())}")

        (reader := threading.Thread(target=relay, daemon=True)).start()
        try:
            code = process.wait(options.seconds)
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, SIGKILL)
            message = f"the command was killed after {options.seconds:g} s"
            raise Stop(outcomes.COMMAND_FAILED(message, host.name)) from None
        reader.join(1)
        if code:
            raise Stop(outcomes.COMMAND_FAILED(f"the command exited with {code}", host.name))

    def _await_return(self, host: LiveHost, before: Departure) -> None:
        """Just after a reboot, the pods' states and Nova's are still those from before it."""
        run, reboots, told = self.run, self.options.reboots, set[str]()
        first_report: list[str] = []

        def obstacle() -> str | None:
            now = self._site.again(host)
            service, pods = now.service, now.pods.values()
            if reboots and now.node.boot_id == before.boot_id:
                return "its Node has no new boot id"
            if not now.node.ready:
                return "its Node is NotReady"
            if any(pod.problem or (reboots and pod.container in before.containers) for pod in pods):
                return "its pods are not ready"
            if before.had_agent and self._lacks_agent(now):
                return "Neutron has no live agent for it"
            if not service:
                return "Nova has no service for it" if host.service else None
            if not service.up or service.lost_libvirt:
                return "Nova's service is down"
            # Our pods are ready only once nova-compute answers. Of others, only a heartbeat tells.
            first_report.append(service.reported)
            is_old = reboots and not pods and service.reported == first_report[0]
            return "nova-compute has not reported since" if is_old else None

        def telling() -> str | None:
            if (found := obstacle()) and found not in told:
                told.add(found)
                run.say(f"{host.name}: waiting, because {found}")
            return found

        if found := run.wait(telling, self.options.seconds):
            message = f"after {self.options.seconds:g} s, {found}"
            raise Stop(outcomes.HOST_NOT_BACK(message, host.name))

    def _lacks_agent(self, host: LiveHost) -> bool:
        return bool(self._site.agents().fault_in(self._site.plan, host.pool, host.service_name))

    def _compare_flags(self, host: LiveHost, before: Sequence[str]) -> None:
        cpu = self._site.cpu(self._site.again(host))
        possible = (set(names(flags.possible)) for flags in (cpu.own, cpu.offered))
        lost = {
            f for had, has in zip(before, possible, strict=True) for f in set(had.split()) - has
        }
        if not lost:
            return
        message = f"it has come back without {listing(lost)}"
        if outcomes.HOST_LOST_FLAG.id not in self.drainer.allowed.accepted:
            found = Found(f"{message}, and stays disabled", None, [host.name], lost)
            raise Stop(outcomes.HOST_LOST_FLAG.finding(found))
        remedy = "Run `novapool discover`, and `impact` on the result."
        found = Found(message, None, [host.name], lost, remedy, "warning")
        self.run.report(outcomes.HOST_LOST_FLAG.finding(found))

    def _save(
        self,
        done: str | None = None,
        departure: tuple[str, Departure] | None = None,
        **parts: object,
    ) -> None:
        with self._turn:
            record = self._record.model_copy(update=parts)
            begun = {**record.begun, **dict([departure] if departure else [])}
            begun.pop(done or "", None)
            finished = (*record.done, *filter(None, [done]))
            self._record = record.model_copy(update={"begun": begun, "done": finished})
            self.run.before_change(undoes=True)
            write_campaign(self._site.cluster, self._site.plan.fleet, self._record)


def maintain_hosts(drainer: Drainer, hosts: Collection[str], options: MaintainOptions) -> Campaign:
    campaign = Maintenance(drainer, hosts, options)
    drainer.run.under_lock(f"the maintenance of {options.selection}", campaign.carry_out)
    remedy = "Run `novapool maintain` again, or enable them with `novapool drain --undo HOST`."
    campaign.name_disabled(status.host_in_campaign.rule, remedy, MAINTAINING)
    return campaign


def _flags(cpu: HostCpu) -> tuple[str, ...]:
    return tuple(" ".join(names(flags.sure)) for flags in (cpu.own, cpu.offered))
