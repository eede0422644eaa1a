"""A server on the real nodes, known only through Nova's API and its own console."""

import re
from typing import NamedTuple

from tests.nodes.patience import eventually

_LINE = re.compile(r"guest boot=([0-9a-f-]{36}) count=(\d+) disk=(\S*) ?end")


class Tick(NamedTuple):
    boot: str
    count: int
    disk: str


class Guest:
    def __init__(self, compute, server_id):
        self.compute, self.id = compute, server_id
        self.last = self.flags = None

    @classmethod
    def create(cls, lab, host):
        compute = lab.openstack().compute
        body = {"name": "guest", "imageRef": lab.image_id, "flavorRef": lab.flavor_id}
        body |= {"networks": "none", "host": host}
        # The scheduler maps a new host to its cell within seconds; until then it is listed nowhere.
        eventually(lambda: any(h.name == host for h in compute.hypervisors()), f"{host}'s cell")
        answer = compute.post("/servers", json={"server": body}, microversion="2.74")
        assert answer.ok, answer.text
        return cls(compute, answer.json()["server"]["id"])

    @property
    def server(self):
        return self.compute.get(f"/servers/{self.id}", microversion="2.74").json()["server"]

    @property
    def host(self):
        return self.server["OS-EXT-SRV-ATTR:host"]

    @property
    def domain(self):
        return self.server["OS-EXT-SRV-ATTR:instance_name"]

    def wait_for_boot(self):
        eventually(lambda: self.server["status"] != "BUILD", "the server to be built")
        assert self.server["status"] == "ACTIVE", self.server.get("fault")
        self.last = eventually(self._ticks, "the guest's first line")[-1]
        self.flags = set(re.search(r"flags\s*: (.*)", self.console())[1].split())

    def console(self):
        answer = self._act({"os-getConsoleOutput": {}})
        return answer.json()["output"] if answer.ok else ""

    def assert_never_restarted(self, statuses=("ACTIVE",)):
        """It counts on from now, under its first boot id, and its disk keeps what it writes."""
        start = eventually(self._ticks, "the guest's console")[-1]
        ticks = eventually(lambda: (t := self._ticks()) and t[-1] != start and t, "a new line")
        assert {tick.boot for tick in ticks} == {self.last.boot}
        assert ticks[-1].count > self.last.count
        assert [tick for tick in ticks if tick.disk != str(tick.count - 1)] == []
        assert self.server["status"] in statuses
        self.last = ticks[-1]

    def migrations(self):
        listed = self.compute.get("/os-migrations", params={"instance_uuid": self.id})
        return sorted(listed.json()["migrations"], key=lambda each: each["id"])

    def try_live_migration(self, host):
        """Whether it moved. Either way it must still be running."""
        source, before = self.host, len(self.migrations())
        answer = self._act({"os-migrateLive": {"host": host, "block_migration": "auto"}})
        assert answer.ok, answer.text

        def outcome():
            later = [each["status"] for each in self.migrations()[before:]]
            ended = later and later[-1] in ("completed", "error", "failed")
            return ended and self.server["OS-EXT-STS:task_state"] is None and later[-1]

        moved = eventually(outcome, f"the migration to {host} to end") == "completed"
        assert self.host == (host if moved else source)
        # Where the refusal is libvirt's, Nova marks the server as failed although it runs on.
        self.assert_never_restarted(("ACTIVE",) if moved else ("ACTIVE", "ERROR"))
        return moved

    def live_migrate(self, host):
        assert self.try_live_migration(host), f"the migration to {host} failed"

    def delete(self):
        self.compute.delete(f"/servers/{self.id}")
        eventually(lambda: self.compute.get(f"/servers/{self.id}").status_code == 404, "deletion")

    def _ticks(self):
        console = self.console()
        assert "Kernel panic" not in console, console[-4000:]
        return [Tick(boot, int(n), disk) for boot, n, disk in _LINE.findall(console)]

    def _act(self, action):
        return self.compute.post(f"/servers/{self.id}/action", json=action, microversion="2.68")
