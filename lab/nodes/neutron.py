"""Neutron and OVN's databases, in the hub, with one flat network that the hub is on too."""

from functools import partial

from openstack.connection import Connection

from lab.cloud import config
from lab.nodes.addresses import HUB, NETWORKS, SWITCHED
from lab.nodes.cloud import token_check
from lab.nodes.hub import Hub
from lab.nodes.sandbox import script
from lab.ports import Ports
from lab.waiting import answers

NETWORK = "lab"
SOUTHBOUND = f"tcp:{HUB}:6642"


def start(hub: Hub, ports: Ports) -> None:
    hub.run("ovn", script("ovn.sh", HUB), (hub.shared / "ovn.ready").exists)
    config.write_ini(hub.shared / "neutron.conf", _settings(ports))
    serve = script("neutron.sh", str(ports.neutron))
    hub.run("neutron", serve, partial(answers, ports.neutron))


def create_network(cloud: Connection) -> None:
    def create(kind: str, **fields: object) -> str:
        url = f"{cloud.endpoint_for('network')}/v2.0/{kind.replace('_', '-')}s"
        return str(cloud.session.post(url, json={kind: fields}).json()[kind]["id"])

    flat = {"provider:network_type": "flat", "provider:physical_network": NETWORK}
    # While a guest migrates, OVN sends its packets through a tunnel.
    network = create("network", name=NETWORK, mtu=1400, **flat)
    prefix = NETWORKS[SWITCHED]
    pool = {"start": f"{prefix}.100", "end": f"{prefix}.200"}
    addresses = {"cidr": f"{prefix}.0/24", "ip_version": 4, "allocation_pools": [pool]}
    create("subnet", network_id=network, **addresses)
    (group,) = cloud.network.security_groups(name="default", project_id=cloud.current_project_id)
    for direction in ("ingress", "egress"):
        create("security_group_rule", security_group_id=group.id, direction=direction)


def _settings(ports: Ports) -> config.Sections:
    return {
        "DEFAULT": {
            "core_plugin": "ml2",
            "rpc_workers": 0,
            "transport_url": "fake:/",
            "api_paste_config": "/var/lib/kolla/venv/lib/python3.11/site-packages/etc/neutron/"
            "api-paste.ini",
            # An emulated node can be slow to show that it lives.
            "agent_down_time": 300,
        },
        "database": config.database("neutron"),
        "oslo_concurrency": {"lock_path": "/tmp"},
        "keystone_authtoken": token_check(ports),
        "nova": config.account(ports),
        "ml2": {
            "mechanism_drivers": "ovn",
            "type_drivers": "geneve,flat",
            "project_network_types": "geneve",
            "extension_drivers": "port_security",
        },
        "ml2_type_geneve": {"vni_ranges": "1:100", "max_header_size": 38},
        "ovn": {
            "ovn_nb_connection": f"tcp:{HUB}:6641",
            "ovn_sb_connection": SOUTHBOUND,
            "dns_servers": HUB,
        },
    }
