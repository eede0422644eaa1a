"""A server on the real nodes, known only through Nova's API, its console and its shell."""

import re
from contextlib import suppress
from typing import NamedTuple

from lab.nodes.neutron import NETWORK
from tests.nodes.patience import eventually
from tests.nodes.shell import Shell

_LINE = re.compile(r"guest boot=([0-9a-f-]{36}) count=(\d+) disks=(\S*) ?end")


class Tick(NamedTuple):
    boot: str
    count: int
    disks: list[str]


class Guest:
    def __init__(self, lab, compute, server_id):
        self.lab, self.compute, self.id = lab, compute, server_id
        self.last = self.flags = None

    @classmethod
    def create(cls, lab, host, port=False, volume=None):
        cloud = lab.openstack()
        compute = cloud.compute
        body = {"name": "guest", "imageRef": lab.image_id, "flavorRef": lab.flavor_id}
        body |= {"networks": "none", "host": host}
        if port:
            body["networks"] = [{"uuid": cloud.network.find_network(NETWORK).id}]
        if volume:
            disks = [(lab.image_id, 0, "image", "local"), (volume, -1, "volume", "volume")]
            keys = ("uuid", "boot_index", "source_type", "destination_type")
            body["block_device_mapping_v2"] = [dict(zip(keys, d, strict=True)) for d in disks]
        # The scheduler maps a new host to its cell within seconds; until then it is listed nowhere.
        eventually(lambda: any(h.name == host for h in compute.hypervisors()), f"{host}'s cell")
        answer = compute.post("/servers", json={"server": body}, microversion="2.74")
        assert answer.ok, answer.text
        return cls(lab, compute, answer.json()["server"]["id"])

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

    def boot_id(self):
        """The last one on its console, if that can be read."""
        return next((tick.boot for tick in reversed(self._ticks())), None)

    def shell(self):
        (port,) = eventually(lambda: self.server["addresses"].get(NETWORK), "the guest's address")

        def connected():
            with suppress(ConnectionError):
                return Shell(self.lab, port["addr"])

        return eventually(connected, "the guest's shell")

    def attach(self, volume):
        """Hot-plug it, and wait until the guest writes to it."""
        body = {"volumeAttachment": {"volumeId": volume}}
        answer = self.compute.post(f"/servers/{self.id}/os-volume_attachments", json=body)
        assert answer.ok, answer.text
        before = len(self.last.disks)
        eventually(lambda: len(self._ticks()[-1].disks) > before, "the guest to see its volume")
        self.assert_never_restarted()

    def console(self):
        answer = self.act({"os-getConsoleOutput": {}})
        return answer.json()["output"] if answer.ok else ""

    def assert_never_restarted(self, statuses=("ACTIVE",)):
        """It counts on from now, under its first boot id, and its disks keep what it writes."""
        start = eventually(self._ticks, "the guest's console")[-1]
        ticks = eventually(lambda: (t := self._ticks()) and t[-1] != start and t, "a new line")
        assert {tick.boot for tick in ticks} == {self.last.boot}
        assert ticks[-1].count > self.last.count
        assert [tick for tick in ticks if set(tick.disks) != {str(tick.count - 1)}] == []
        assert len(ticks[-1].disks) >= len(self.last.disks)
        assert self.server["status"] in statuses
        self.last = ticks[-1]

    def migrations(self):
        listed = self.compute.get("/os-migrations", params={"instance_uuid": self.id})
        return sorted(listed.json()["migrations"], key=lambda each: each["id"])

    def try_live_migration(self, host):
        """Whether it moved. Either way it must still be running."""
        source, before = self.host, len(self.migrations())
        answer = self.act({"os-migrateLive": {"host": host, "block_migration": "auto"}})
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
        found = _LINE.findall(console)
        return [Tick(boot, int(n), disks.split(",")[:-1]) for boot, n, disks in found]

    def act(self, action):
        return self.compute.post(f"/servers/{self.id}/action", json=action, microversion="2.68")
