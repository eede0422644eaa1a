"""Cinder in the hub, with volumes on its Ceph or in files that it exports over iSCSI."""

from functools import partial

from lab.cloud import config
from lab.nodes import ceph, message_bus
from lab.nodes.addresses import BUS_PORT, HUB
from lab.nodes.cloud import token_check
from lab.nodes.hub import Hub
from lab.nodes.sandbox import script
from lab.ports import Ports
from lab.waiting import answers

_BACKENDS: config.Sections = {
    "ceph": {
        "volume_driver": "cinder.volume.drivers.rbd.RBDDriver",
        "rbd_pool": "volumes",
        "rbd_user": "cinder",
        "rbd_ceph_conf": "/lab/ceph/ceph.conf",
        "rbd_secret_uuid": ceph.FSID,
    },
    "iscsi": {"volume_driver": "lab.hosted.iscsi_files.Driver", "target_ip_address": HUB},
}


def start(hub: Hub, ports: Ports, backend: str) -> None:
    settings: config.Sections = {
        "DEFAULT": {
            "host": "controller",
            "my_ip": HUB,
            "state_path": "/tmp",
            "transport_url": message_bus.url(HUB, BUS_PORT),
            "control_exchange": "cinder",
            "api_paste_config": "/var/lib/kolla/venv/lib/python3.11/site-packages/etc/cinder/"
            "api-paste.ini",
            "enabled_backends": backend,
            "service_down_time": 300,
            "rpc_response_timeout": 300,
        },
        "database": config.database("cinder"),
        "oslo_concurrency": {"lock_path": "/tmp"},
        "keystone_authtoken": token_check(ports),
        "nova": config.account(ports),
        backend: _BACKENDS[backend],
    }
    config.write_ini(hub.shared / "cinder.conf", settings)
    serve = script("cinder.sh", str(ports.cinder), backend, HUB)
    hub.run("cinder", serve, partial(answers, ports.cinder))
