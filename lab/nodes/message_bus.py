"""RabbitMQ, in the hub."""

import os
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from lab.nodes.addresses import BUS_PORT, HUB
from lab.nodes.hub import Hub
from lab.nodes.sandbox import CONTAINED
from lab.processes import Processes
from lab.tools.conda import rabbitmq_bin

USER = "nova"
# With characters that a URL and an INI file each treat specially.
PASSWORD = "lab-bus-$Tq4:w@8"
# As Kolla-Ansible 2025.1 has Nova use its bus.
QUEUES: dict[str, object] = {
    "rabbit_quorum_queue": True,
    "rabbit_transient_quorum_queue": True,
    "rabbit_stream_fanout": True,
    "rabbit_qos_prefetch_count": 1,
    "use_queue_manager": True,
}


def url(host: str, port: int) -> str:
    return f"rabbit://{USER}:{quote(PASSWORD, safe='')}@{host}:{port}/"


def configure(directory: Path, settings: Mapping[str, object]) -> dict[str, str]:
    """Writes rabbitmq.conf, and returns the environment that keeps a server in that folder."""
    (directory / "rabbitmq.conf").write_text("".join(f"{k} = {v}\n" for k, v in settings.items()))
    return {
        "PATH": f"{rabbitmq_bin()}:{os.environ['PATH']}",
        "LANG": "C.UTF-8",
        "HOME": str(directory),
        "RABBITMQ_NODENAME": "rabbit@localhost",
        "RABBITMQ_CONFIG_FILE": str(directory / "rabbitmq.conf"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(directory / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(directory / "data"),
        "RABBITMQ_LOG_BASE": str(directory),
        "RABBITMQ_LOGS": "-",
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none",
    }


def start(directory: Path, hub: Hub, processes: Processes) -> None:
    directory.mkdir()
    settings = {
        "listeners.tcp.1": f"{HUB}:{BUS_PORT}",
        "default_user": USER,
        "default_pass": PASSWORD,
        # A node under emulation can be slow to say hello.
        "handshake_timeout": 120_000,
    }
    environment = configure(directory, settings)
    command = [*hub.enter(), *CONTAINED, "--mount-proc", "rabbitmq-server"]
    processes.start("rabbitmq", command, directory, environment)
    processes.wait(
        "rabbitmq", lambda: b"startup complete" in processes.log("rabbitmq").read_bytes()
    )
