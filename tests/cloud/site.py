"""A deployed fleet in memory, for the moments that a real Nova cannot be made to show."""

from dataclasses import replace

from novapool.cloud.nova import MigrationRecord
from novapool.cloud.site import Site
from novapool.operations.drain import Drainer
from novapool.operations.leave import Drain
from novapool.operations.run import Run
from novapool.schedule.model import Allowed
from novapool.snapshot import LiveHost, Room, Server, Service, domains
from novapool.snapshot.agents import NetworkAgents
from novapool.snapshot.pods import DaemonPod
from novapool.snapshot.readings import from_libvirt
from tests.cloud.hosts import domain, node, virsh
from tests.fleets import plan_of
from tests.plan.hardware import running

FACTS = running("icelake", libvirt="10.0.0", qemu="8.2.2", kernel="6.8.0")
PLAN = plan_of({"a": FACTS}, {"vcpu_type": "Nehalem"})
DOMAIN = domains.parse(domain("1", "Nehalem"))["1"]
READING = from_libvirt(virsh())


class Cloud(Site):
    """The Site, its Nova and its cluster. Hosts `a` and `b`; the server `web` runs on `a`."""

    plan, limits, domain, network = PLAN, True, DOMAIN, NetworkAgents()

    def __init__(self):
        self.nova = self.cluster = self.neutron = self
        self.services = {name: Service(name, True, True, "", "nova") for name in "ab"}
        self.pods = {
            each: DaemonPod(each, True, "new", each, "old", outdated=True)
            for each in ("libvirt", "nova-compute")
        }
        self.libvirts = {}  # By host, how its libvirt pod differs.
        self.web = Server("1", "web", "a", "ACTIVE")
        self.qemu_on = "a"
        self.record = self.lease = None
        self.known_hosts, self.certificates = {}, {}
        self.ready, self.kernel = dict.fromkeys("ab", True), "6.8.0"
        self.silent = set()  # The hosts whose libvirt does not answer.

    def run(self, work):
        run = Run(self, print)
        run.under_lock("a test", lambda: work(run))
        return run

    def drain(self, host="a", **allowed):
        return self.run(lambda run: Drain(Drainer(run, Allowed(**allowed), 1), [host]).carry_out())

    def hosts(self):
        self.known_hosts = {
            name: LiveHost(
                name,
                node(name, self.ready[name], self.kernel),
                name,
                service,
                "default",
                "qcow2",
                self.pods_on(name),
            )
            for name, service in self.services.items()
        }
        return self.known_hosts

    def pods_on(self, host):
        return self.pods | {"libvirt": replace(self.pods["libvirt"], **self.libvirts.get(host, {}))}

    def agents(self):
        return self.network

    def progress(self, done, total):
        pass

    def again(self, host):
        return self.hosts()[host.name]

    def servers(self, hosts):
        return {each.name: [self.web] if self.web.host == each.name else [] for each in hosts}

    def domains(self, hosts):
        return self._answers(hosts, lambda name: {"1": self.domain} if self.qemu_on == name else {})

    def readings(self, hosts):
        return self._answers(hosts, lambda name: READING)

    def _read(self, hosts, script, parse):
        return self._answers(hosts, self.certificates.get)

    def _answers(self, hosts, answer):
        names = {each.name for each in hosts}
        silent = dict.fromkeys(names & self.silent, "no answer")
        return {name: answer(name) for name in sorted(names - self.silent)}, silent

    def provider_hosts(self):
        return {name: name for name in self.services}

    def rooms(self, roots):
        return {name: Room({"MEMORY_MB": 1024}, {}, (), {}) for name in roots}

    def aggregates(self):
        return []

    server_groups = aggregates

    def compute_services(self, host=None):
        return self.services

    def disable(self, service, reason):
        self.services[service.id] = replace(service, enabled=False, reason=reason)

    def enable(self, service):
        self.services[service.id] = replace(service, enabled=True, reason="")

    def server(self, server):
        return self.web

    def migrating(self, host=None, *, stalled=True):
        return {"a": {"1"}, "b": {"1"}} if self.web.task == "migrating" else {}

    def undecided(self):
        return set()

    def unconfirmed(self):
        return {}

    def last_migration(self, server, kind):
        return self.record

    def live_migrate(self, server, host):
        self.end_migration("completed", host, qemu_on=host, host=host)

    def end_migration(self, ending, to, qemu_on, **server):
        self.record = MigrationRecord(self.record.id + 1 if self.record else 1, ending, to)
        self.web, self.qemu_on = replace(self.web, task=None, **server), qemu_on

    def get(self, path):
        return self.lease

    def send(self, method, path, body):
        if "/pods/" in path:
            self.replace_pod(path.rpartition("/")[2])
        elif method == "DELETE":
            self.lease = None
        else:
            self.lease = body | {"metadata": {"resourceVersion": "1"}}
        return body

    def replace_pod(self, name):
        self.pods[name] = replace(self.pods[name], uid="new", outdated=False)
