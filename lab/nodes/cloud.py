"""The lab's OpenStack, set up for computes that are elsewhere."""

import configparser
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from lab.cloud.services import Cloud
from lab.nodes import message_bus
from lab.nodes.addresses import HUB
from lab.nodes.guest import guest_disk
from lab.nodes.hub import Hub
from lab.ports import Ports
from lab.processes import Processes

SERVICE_PASSWORD = "lab-nova-$Hx2#p5"
FLAVOR = "lab"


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

    def _write_files(self) -> None:
        super()._write_files()
        account = f"{message_bus.USER}:{quote(message_bus.PASSWORD, safe='')}"
        bus = f"rabbit://{account}@127.0.0.1:{self._hub.bus_port}/"
        self._sql(
            "nova_api", "UPDATE cell_mappings SET transport_url = ? WHERE name = 'cell1'", bus
        )
        # The nodes take the internal endpoints, and everything on loopback the public ones.
        moved = (
            "UPDATE endpoint SET url = replace(url, '127.0.0.1', ?) WHERE interface = 'internal'"
        )
        self._sql("keystone", moved, HUB)

        changes: dict[str, dict[str, object]] = {
            "DEFAULT": {
                "transport_url": bus,
                "rpc_response_timeout": 300,
                "periodic_enable": True,
                "periodic_fuzzy_delay": 0,
                "report_interval": 30,
                "service_down_time": 300,
            },
            "scheduler": {"discover_hosts_in_cells_interval": 3},
            **{name: {"valid_interfaces": "public"} for name in ("placement", "neutron", "glance")},
        }
        parser = configparser.ConfigParser(interpolation=None)
        parser.read(self._directory / "nova.conf")
        parser.read_dict(changes)
        with (self._directory / "nova.conf").open("w") as file:
            parser.write(file)

    def _image_data(self) -> bytes:
        return guest_disk().read_bytes()

    def _sql(self, name: str, statement: str, value: str) -> None:
        with closing(sqlite3.connect(self._directory / f"{name}.db")) as database, database:
            database.execute(statement, (value,))
