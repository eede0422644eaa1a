"""The way to Keystone, Placement, Neutron, Cinder, Glance and Barbican."""

import re

from novapool.fleet import Fleet
from novapool.fleet.control_plane import ControlPlane, Keystone, ServiceWithUser
from novapool.node import layout
from novapool.plan import PoolPlan
from novapool.render.ini import Options, Value, merge
from novapool.render.objects import Mount
from novapool.render.part import Part
from novapool.render.workload import SecretOption


def part(fleet: Fleet, pool: PoolPlan) -> Part:
    plane = fleet.spec.control_plane
    layers, passwords, mounts = [_endpoints(plane)], [], []
    if keystone := plane.keystone:
        layers.append(_catalogue(keystone))
        accounts = {
            "placement": plane.placement,
            "neutron": plane.neutron,
            "cinder": plane.cinder,
            "service_user": ServiceWithUser(),
        }
        for _, feature in pool.settings.set_features():
            accounts |= dict.fromkeys(feature.accounts(), ServiceWithUser())
        for section, service in accounts.items():
            layers.append({section: _account(keystone, service)})
            secret = service.password_secret or keystone.password_secret
            passwords.append(SecretOption(section, "password", secret))
    if plane.ca_config_map:
        layers.append(_trust(ca_file(plane)))
        source = {"name": plane.ca_config_map, "items": [{"key": "ca.crt", "path": "ca.crt"}]}
        mounts.append(Mount("ca", layout.CONTROL_PLANE_CA, "configMap", source, read_only=True))
    return Part(options=merge(layers), secret_options=passwords, mounts=mounts)


def ca_file(plane: ControlPlane) -> str | None:
    return f"{layout.CONTROL_PLANE_CA}/ca.crt" if plane.ca_config_map else None


def _endpoints(plane: ControlPlane) -> Options:
    # Nova formats Cinder's URL with `%`.
    cinder = plane.cinder.endpoint and re.sub(r"%(?!\(project_id\)s)", "%%", plane.cinder.endpoint)
    return {
        "placement": {"endpoint_override": plane.placement.endpoint},
        "neutron": {"endpoint_override": plane.neutron.endpoint},
        "glance": {"endpoint_override": plane.glance.endpoint},
        "cinder": {"endpoint_template": cinder},
        "barbican": {"barbican_endpoint": plane.barbican.endpoint},
    }


def _catalogue(keystone: Keystone) -> Options:
    choice = {"valid_interfaces": keystone.interface, "region_name": keystone.region}
    return {
        **dict.fromkeys(("placement", "neutron", "glance"), choice),
        "cinder": {
            # This alias also finds `block-storage`, a name that older releases refuse here.
            "catalog_info": f"volumev3::{keystone.interface}URL",
            "os_region_name": keystone.region,
        },
        "key_manager": {"backend": "barbican"},
        "barbican": {
            "auth_endpoint": keystone.auth_url,
            "barbican_endpoint_type": keystone.interface,
            "barbican_region_name": keystone.region,
        },
        # Cinder refuses to detach a volume without it.
        "service_user": {"send_service_user_token": True},
    }


def _account(keystone: Keystone, service: ServiceWithUser) -> dict[str, Value]:
    return {
        "auth_type": "password",
        "auth_url": keystone.auth_url,
        "username": service.user or keystone.user,
        "user_domain_name": keystone.user_domain,
        "project_name": keystone.project,
        "project_domain_name": keystone.project_domain,
    }


def _trust(path: str | None) -> Options:
    sessions = ("placement", "neutron", "glance", "cinder", "service_user")
    return {name: {"cafile": path} for name in sessions} | {"barbican": {"verify_ssl_path": path}}
