"""A Pulumi project in the lab's directory: the checkout's program, with a stack for the nodes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from lab.nodes import image, message_bus
from lab.nodes.addresses import HUB, NODES
from lab.nodes.cloud import SERVICE_PASSWORD
from lab.project import copy_program, pulumi

STACK = "nodes"
FLEET_FILE = "fleet.yaml"
SECRETS = {"message_bus_password": message_bus.PASSWORD, "keystone_password": SERVICE_PASSWORD}


def fleet(keystone_port: int, defaults: Mapping[str, object]) -> dict[str, Any]:
    """All that the nodes need a fleet file to say."""
    images = {
        "nova_compute": image.NOVA_COMPUTE,
        "nova_ssh": image.NOVA_SSH,
        "libvirt": image.LIBVIRT,
        "pull_policy": "Never",
    }
    return {
        "version": 1,
        "name": STACK,
        "openstack_release": "2026.2",
        "defaults": {
            "live_migration_interface": "eth1",
            # This release of Nova never stops early, and would add 3 minutes to every restart.
            "rollout": {"grace_seconds": 5},
            **defaults,
        },
        "kubernetes": {"images": images},
        "libvirt": {"certificates": {"host_path": "/etc/novapool/pki"}},
        "control_plane": {
            "message_bus": {"hosts": [HUB]},
            "keystone": {"auth_url": f"http://{HUB}:{keystone_port}/v3"},
        },
        "hosts": {node: {} for node in NODES},
    }


def create(
    folder: Path, data: Mapping[str, Any], keys: Mapping[str, str], environment: Mapping[str, str]
) -> None:
    copy_program(folder)
    (folder / "stacks").mkdir()
    (folder / FLEET_FILE).write_text(yaml.dump(data, sort_keys=False))
    secrets = (f"--secret={name}={value}" for name, value in {**SECRETS, **keys}.items())
    pulumi(folder, environment, "stack", "init", STACK)
    pulumi(folder, environment, "config", "set-all", f"--plaintext=fleet={FLEET_FILE}", *secrets)
