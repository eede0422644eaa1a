"""Starts Keystone, Placement, Glance and Nova, and talks to Nova's control endpoint."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from openstack.connection import Connection

from lab import tools
from lab.cloud import config
from lab.cloud.databases import create_databases, fill_aggregates
from lab.errors import LabError, log_tail
from lab.ports import Ports
from lab.processes import Processes
from lab.waiting import listening

IMAGE_ID = "1ab00000-0000-4000-8000-000000000001"


class Cloud:
    def __init__(self, directory: Path, ports: Ports, processes: Processes) -> None:
        self._directory = directory
        self._ports = ports
        self._processes = processes
        self.clouds_yaml = directory / "clouds.yaml"

    def connect(self) -> Connection:
        connection = Connection(
            auth=config.credentials(self._ports), region_name=config.REGION, api_timeout=120
        )
        connection.session.session.trust_env = False  # no proxy
        return connection

    def start(self) -> None:
        ports = self._ports
        self._write_files()
        apis = {"keystone": ports.keystone, "placement": ports.placement, "glance": ports.glance}
        for name, port in apis.items():
            self._run(name, "api_process", name, port)
        self._start_nova()
        for name, port in (apis | {"nova": ports.nova_control}).items():
            self._processes.wait(name, partial(listening, port))
        self._control("start")
        self._upload_image()

    def register_computes(self, names: Iterable[str], record_only: bool) -> None:
        hosts = list(names)
        self._control("register", 120 + 5 * len(hosts), hosts=hosts, record_only=record_only)

    def fill_aggregates(self, members: Mapping[str, Sequence[str]]) -> None:
        fill_aggregates(self._directory, members)

    def pause(self) -> None:
        self._control("pause")

    def resume(self) -> None:
        self._control("resume")

    def _start_nova(self) -> None:
        ports = self._ports
        self._run("nova", "nova_process", ports.nova, ports.nova_control, ports.neutron)

    def _write_files(self) -> None:
        self._directory.mkdir()
        config.write_service_files(self._directory, self._ports)
        config.write_clouds_yaml(self.clouds_yaml, self._ports)
        create_databases(self._directory, self._ports)

    def _image_data(self) -> bytes:
        return bytes(1024)

    def _run(
        self, name: str, module: str, *arguments: str | int, under: Sequence[str] = ()
    ) -> None:
        python = str(tools.openstack_python())
        self._processes.start(
            name,
            [*under, python, "-m", f"lab.hosted.{module}", *map(str, arguments)],
            self._directory,
            config.service_environment(self._directory),
        )

    def _control(self, action: str, seconds: float = 120, **arguments: object) -> None:
        with closing(HTTPConnection("127.0.0.1", self._ports.nova_control, seconds)) as nova:
            try:
                nova.request("POST", f"/{action}", json.dumps(arguments))
                response = nova.getresponse()
                problem = response.read().decode()
                if response.status == 200:
                    return
            except OSError as error:
                problem = str(error)
        raise LabError(
            f"Nova could not {action}: {problem}. {log_tail(self._processes.log('nova'))}"
        )

    def _upload_image(self) -> None:
        image = {"id": IMAGE_ID, "name": "lab", "visibility": "public"}
        image |= {"disk_format": "raw", "container_format": "bare"}
        with self.connect() as cloud:
            images = f"{cloud.endpoint_for('image')}/v2/images"
            cloud.session.post(images, json=image)
            cloud.session.put(
                f"{images}/{IMAGE_ID}/file",
                data=self._image_data(),
                headers={"Content-Type": "application/octet-stream"},
            )
