"""The lab's OpenStack, set up for computes that are elsewhere."""

import sqlite3
from contextlib import closing
from pathlib import Path

from lab.cloud import config
from lab.cloud.databases import add_to_catalog
from lab.cloud.services import Cloud
from lab.nodes import message_bus
from lab.nodes.addresses import HUB
from lab.nodes.guest import guest_disk
from lab.nodes.hub import Hub
from lab.ports import Ports, url
from lab.processes import Processes

SERVICE_PASSWORD = "lab-nova-$Hx2#p5"
FLAVOR = "lab"
# Neutron binds ports for migrations, and takes a second token, only from the role `service`.
_SERVICE_USER = {
    "username": "nova",
    "password": SERVICE_PASSWORD.replace("$", "$$"),
    "project_name": "service",
}


def token_check(ports: Ports) -> dict[str, object]:
    return config.token_check(ports) | _SERVICE_USER


class CloudForNodes(Cloud):
    def __init__(self, directory: Path, ports: Ports, processes: Processes, hub: Hub) -> None:
        super().__init__(directory, ports, processes)
        self._hub = hub

    def start(self) -> None:
        super().start()
        with self.connect() as cloud:
            identity, post = cloud.endpoint_for("identity"), cloud.session.post
            names = {"domain_id": "default"}
            project = post(f"{identity}/projects", json={"project": {"name": "service", **names}})
            account = {"name": "nova", "password": SERVICE_PASSWORD, **names}
            user = post(f"{identity}/users", json={"user": account})
            grants = f"projects/{project.json()['project']['id']}/users/{user.json()['user']['id']}"
            for role in cloud.session.get(f"{identity}/roles").json()["roles"]:
                if role["name"] in ("admin", "service"):
                    cloud.session.put(f"{identity}/{grants}/roles/{role['id']}")
            # A disk of size 0 is as large as its image.
            flavor = {"id": FLAVOR, "name": FLAVOR, "vcpus": 1, "ram": 128, "disk": 0}
            post(f"{cloud.endpoint_for('compute')}/flavors", json={"flavor": flavor})

    def _start_nova(self) -> None:
        # The queue manager keeps a counter in /dev/shm, which no other lab must share.
        own = ["unshare", "--mount", "sh", "-ec", 'mount -t tmpfs shm /dev/shm; exec "$@"', "nova"]
        self._run("nova", "nova_process", self._ports.nova, self._ports.nova_control, under=own)

    def _write_files(self) -> None:
        super()._write_files()
        cinder = ("cinder", "block-storage", url(self._ports.cinder, "/v3"))
        add_to_catalog(self._directory, [cinder])
        bus = message_bus.url("127.0.0.1", self._hub.bus_port)
        self._sql(
            "nova_api", "UPDATE cell_mappings SET transport_url = ? WHERE name = 'cell1'", bus
        )
        # The nodes take the internal endpoints, and everything on loopback the public ones.
        moved = (
            "UPDATE endpoint SET url = replace(url, '127.0.0.1', ?) WHERE interface = 'internal'"
        )
        self._sql("keystone", moved, HUB)

        changes: config.Sections = {
            "DEFAULT": {
                "transport_url": bus,
                "rpc_response_timeout": 300,
                "periodic_enable": True,
                "periodic_fuzzy_delay": 0,
                "report_interval": 30,
                "service_down_time": 300,
            },
            "oslo_messaging_rabbit": message_bus.QUEUES,
            "upgrade_levels": {"compute": "auto"},
            "keystone_authtoken": token_check(self._ports),
            "cinder": config.account(self._ports),
            "scheduler": {"discover_hosts_in_cells_interval": 3},
            "neutron": {"valid_interfaces": "public", **_SERVICE_USER},
            **{name: {"valid_interfaces": "public"} for name in ("placement", "glance")},
        }
        config.write_ini(self._directory / "nova.conf", changes)

    def _image_data(self) -> bytes:
        return guest_disk().read_bytes()

    def _sql(self, name: str, statement: str, value: str) -> None:
        with closing(sqlite3.connect(self._directory / f"{name}.db")) as database, database:
            database.execute(statement, (value,))
