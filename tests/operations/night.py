"""A cloud of many hosts in memory, whose hosts a real command reboots by writing to a folder."""

import json
import threading
from dataclasses import replace

from novapool.cloud.nova import MigrationRecord
from novapool.cloud.site import Site
from novapool.operations.drain import Drainer
from novapool.operations.maintain import MaintainOptions, maintain_hosts
from novapool.operations.run import Run
from novapool.schedule.model import Allowed
from novapool.snapshot import LiveHost, LiveNode, Room, Server, Service
from novapool.snapshot.agents import Agent, NetworkAgents
from novapool.snapshot.pods import DaemonPod


class Killed(BaseException):
    pass


class Night(Site):
    """The Site, its Nova and its cluster, from a `Small`. It fails a test that breaks a guest."""

    def __init__(self, small, folder):
        super().__init__(small.inputs[0], self, self, None)
        self.small, self.folder, self.said, self.log = small, folder, [], []
        self.services = {name: Service(name, True, True, "", "z") for name in small.hosts}
        self.objects, self.records, self.refuses, self.dead = {}, {}, set(), set()
        self.before_change = lambda what: None
        self._turn = threading.RLock()

    def command(self, script=":"):
        """It reboots the host, unless the script ends it first."""
        return ["sh", "-c", f'cd {self.folder}; {script}; echo boot >>"$1"', "sh", "{host}"]

    def maintain(self, hosts=None, allowed=None, skips=False, **keys):
        keys = {
            "selection": "all",
            "per_zone": "34%",
            "command": self.command(),
            "seconds": 5,
        } | keys
        drainer = Drainer(Run(self, self.said.append), allowed or Allowed(), 5, skips)
        return maintain_hosts(drainer, hosts or list(self.services), MaintainOptions(**keys))

    def boots(self, host):
        file = self.folder / host
        return len(file.read_text().splitlines()) if file.exists() else 0

    def on(self, host):
        return [key for key, server in list(self.small.servers.items()) if server["host"] == host]

    @property
    def disabled(self):
        return sorted(name for name, service in self.services.items() if not service.enabled)

    def hosts(self, node=None):
        found = {}
        for name, service in self.services.items():
            boot, alive = str(self.boots(name)), name not in self.dead
            pods = {"libvirt": DaemonPod("libvirt", True, "new", container=f"{name}-{boot}")}
            machine = LiveNode(name, alive, {}, {}, boot_id=boot)
            pool = self.plan.hosts[name].pool
            found[name] = LiveHost(
                name, machine, name, replace(service, up=alive), pool, None, pods
            )
        self.known_hosts = found
        return found

    def agents(self):
        mute = {file.stem for file in self.folder.glob("*.mute")}
        return NetworkAgents(Agent(n, "Open vSwitch agent", n not in mute) for n in self.services)

    def provider_hosts(self):
        return {name: name for name in self.services}

    def hypervisor(self, provider):
        lost = (self.folder / f"{provider}.lost").exists()
        features = ["sse2", "avx2"][: 1 if lost else 2]
        return {"cpu_info": {"arch": "x86_64", "vendor": "Intel", "features": features}}

    def rooms(self, roots):
        servers = dict(self.small.servers)
        return {
            name: Room(
                self.small.hosts[name]["capacity"],
                {},
                (),
                {
                    key: found["resources"]
                    for key, found in servers.items()
                    if found["host"] == name
                },
            )
            for name in roots
        }

    def aggregates(self):
        return []

    server_groups = aggregates

    def servers_on(self, host):
        return list(map(self.server, self.on(host)))

    def server(self, key):
        found = self.small.servers.get(key)
        return found and Server(
            key, key, found["host"], found["status"], None, found["status"] == "ACTIVE"
        )

    def compute_services(self, host=None):
        return self.services

    def unconfirmed(self):
        return {}

    def undecided(self):
        return set()

    def migrating(self, host=None, *, stalled=True):
        return {}

    def disable(self, service, reason):
        self.before_change("disable")
        self.services[service.id] = replace(service, enabled=False, reason=reason)

    def enable(self, service):
        self.before_change("enable")
        self.services[service.id] = replace(service, enabled=True, reason="")

    def last_migration(self, server, kind):
        return self.records.get(server)

    def live_migrate(self, key, host):
        with self._turn:
            self.before_change("migrate")
            server, number = self.small.servers[key], len(self.log) + len(self.said)
            used = sum(
                self.small.servers[other]["resources"]["VCPU"] for other in [key, *self.on(host)]
            )
            assert self.services[host].enabled
            assert used <= self.small.hosts[host]["capacity"]["VCPU"]
            if (key, host) in self.refuses:
                self.records[key] = MigrationRecord(number, "error", None)
                return
            self.log.append((key, server["host"], host))
            server["host"], self.records[key] = host, MigrationRecord(number, "completed", host)

    evacuate = live_migrate

    def get(self, path):
        return self.objects.get(path.rpartition("/")[2])

    def send(self, method, path, body):
        name = body["metadata"]["name"] if method == "POST" else path.rpartition("/")[2]
        if method == "DELETE":
            return self.objects.pop(name, None)
        self.objects[name] = body | {"metadata": {"resourceVersion": "1"}}
        return body

    def apply(self, manifest, manager):
        self.before_change("record")
        self.objects[manifest["metadata"]["name"]] = json.loads(json.dumps(manifest))
