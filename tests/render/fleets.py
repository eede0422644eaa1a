"""Fleets for the tests of the manifests and of the programs that they ship."""

import configparser
import copy
from typing import Any

from novapool.fleet import fleet_from_data
from novapool.plan import Plan, build_plan
from novapool.render import Workload

FSID = "6f1c0c3e-8f0a-4b57-9d55-0d6c1f2a7b11"
CINDER_FSID = "11111111-2222-4333-8444-555555555555"
COMPUTE_ID = "0b9f7a52-3c1d-4e6f-8a7b-9c0d1e2f3a4b"

SMALL: dict[str, Any] = {
    "version": 1,
    "openstack_release": "2025.1",
    "defaults": {"live_migration_interface": "eth1"},
    "hosts": {"cmp-1": {}},
}

# Every setting that reaches a pod, with text that INI and URLs could mangle.
EVERYTHING: dict[str, Any] = {
    **SMALL,
    "name": "all",
    "pools": {
        "ceph": {
            "match": {"kind": "ceph"},
            "vcpu_type": "Nehalem,Westmere",
            "cpu_extra_flags": ["+pcid", "-hle"],
            "machine_type": "q35",
            "live_migration_interface": "2001:db8::/64",
            "images": {
                "backend": "ceph",
                "ceph": {"fsid": FSID, "monitors": ["192.0.2.10:6789", "2001:db8::10"]},
            },
        },
        "lvm": {
            "match": {"kind": "lvm"},
            "vcpu_type": "host-passthrough",
            "images": {"backend": "lvm", "encryption": {"enabled": True}},
            "volumes": {"ceph": {"fsid": CINDER_FSID}, "iscsi": True, "multipath": True},
            "rollout": {"max_unavailable": "10%"},
        },
        "raw": {
            "match": {"kind": "raw"},
            "virt_type": "qemu",
            "skip_cpu_compare_on_dest": False,
            "live_migration_ip_version": 4,
            "images": {"backend": "raw"},
            "network_agent": {"wait_for": "/run/openvswitch/db.sock"},
            "nova_compute_image": "registry.example/nova:patched",
            "rollout": {"strategy": "OnDelete"},
        },
    },
    "groups": {"gold": {"hosts": ["cmp-2"]}},
    "hosts": {
        "cmp-1": {},
        "cmp-2": {
            "labels": {"kind": "ceph"},
            "node": "node-2",
            "service": "cmp-2.example.net",
            "compute_id": COMPUTE_ID,
        },
    },
    "control_plane": {
        "message_bus": {
            "hosts": ["bus-1", "bus-2:5999", "[2001:db8::5]"],
            "user": "no:va@$x",
            "virtual_host": "cell/1 #a",
            "tls": True,
            "quorum_queues": True,
        },
        "keystone": {
            "auth_url": "https://keystone.example/v3",
            "user": '"$nova"',
            "project": " service ",
            "user_domain": "Défaut",
            "region": "one ${two}",
            "interface": "public",
        },
        "placement": {"endpoint": "https://placement.example/$v"},
        "neutron": {"user": "neutron", "password_secret": "neutron_password"},
        "cinder": {"endpoint": "https://cinder.example/a%20b/v3/%(project_id)s"},
        "glance": {"endpoint": "https://glance.example"},
        "barbican": {"endpoint": "https://barbican.example"},
        "ca_config_map": "cloud-ca",
    },
    "libvirt": {"certificates": {"secret": "libvirt-tls"}},
}


def plan_of(data: dict[str, Any], changes: dict[str, Any] | None = None) -> Plan:
    """The plan for a fleet, after setting the values at these slash-separated paths."""
    data = copy.deepcopy(data)
    for path, value in (changes or {}).items():
        *parents, last = path.split("/")
        mapping = data
        for key in parents:
            mapping = mapping.setdefault(key, {})
        mapping[last] = value
    return build_plan(fleet_from_data(data))


def sections(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, default_section="")
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


def pod_spec(workload: Workload) -> dict[str, Any]:
    spec: dict[str, Any] = workload.daemon_set["spec"]["template"]["spec"]
    return spec
