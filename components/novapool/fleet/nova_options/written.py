"""What the basic settings, the control plane and the pod put into nova.conf.

Each option appears once, with its value and its owner. `render` writes the values, and `nova_conf`
may not set what has an owner. An option whose value is None stays unset, and is owned all the same.
The optional features declare theirs with `setting`.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple
from urllib.parse import quote

from novapool.cpu import GuestCpu
from novapool.fleet import features
from novapool.fleet.backends import BACKENDS
from novapool.fleet.control_plane import ControlPlane, Keystone, MessageBus, ServiceWithUser
from novapool.fleet.features.feature import HostAddress, Value
from novapool.fleet.nova_options import Registry, normal
from novapool.fleet.raw_conf import Place, place_of
from novapool.fleet.settings import X86, Settings

# These would change who logs in, or where, behind the typed settings' backs.
_OTHER_LOGIN_OPTIONS = (
    "auth_section user_id user_domain_id project_id project_domain_id domain_name domain_id "
    "default_domain_name default_domain_id system_scope trust_id tenant_name tenant_id"
)
# Stands in for a missing `control_plane.keystone`, whose options are owned but not written.
_NO_KEYSTONE = Keystone.model_construct(auth_url="")


class Owner(NamedTuple):
    setting: str | None
    """The key of the fleet file, if there is one."""
    advice: str = ""

    @property
    def remedy(self) -> str:
        return f"Use `{self.setting}` instead." if self.setting else self.advice


@dataclass(frozen=True)
class FromSecret:
    """A value that is made from a secret, and so goes into the pool's Secret."""

    secret: str
    build: Callable[[str], str] = str


class PoolInputs(NamedTuple):
    """What the values depend on. No option's owner depends on those that have defaults."""

    settings: Settings
    plane: ControlPlane
    guest: GuestCpu = GuestCpu("host-model")
    nova: int = 0
    libvirt_tls: bool = True
    state_folder: str = ""
    providers_folder: str = ""
    files_folder: str = ""
    own_ca_file: str = ""
    system_ca_file: str = ""


Values = Mapping[str, Value | FromSecret]
"""By `section.option`."""
Group = tuple[Owner | None, Values]
"""Options and their owner. Those without one are presets, which `nova_conf` may replace."""


def written(pool: PoolInputs) -> dict[Place, Value | FromSecret]:
    """The options that have a value. A HostAddress is the host's address for migrations."""
    options = (option for _, values in _groups(pool) for option in values.items())
    return {place_of(name): value for name, value in options if value is not None}


def owner_of(options: Registry, place: Place, settings: Settings | None = None) -> Owner | None:
    """Also under an old name, and however it is spelt. `settings` may claim further options."""
    meant = normal(place)
    logins = _owners(_feature_logins(settings, _NO_KEYSTONE)) if settings else {}
    for candidate in (meant, *(option.place for option in options.find(meant))):
        if key := features.owner_of(*candidate):
            return Owner(key)
        if owner := logins.get(candidate) or _owners_in_every_pool().get(candidate):
            return owner
    return None


def presets(settings: Settings) -> set[Place]:
    """Where novapool picks a value that no typed setting states, and `nova_conf` may differ."""
    groups = _groups(PoolInputs(settings, ControlPlane()))
    return {place_of(option) for owner, values in groups if not owner for option in values}


@cache
def _owners_in_every_pool() -> dict[Place, Owner]:
    return _owners(_groups(PoolInputs(Settings(), ControlPlane())))


def _owners(groups: Iterable[Group]) -> dict[Place, Owner]:
    return {place_of(option): owner for owner, values in groups if owner for option in values}


def _groups(pool: PoolInputs) -> Iterator[Group]:
    for subject in (_pod, _guests, _migration, _storage, _message_bus, _apis):
        yield from subject(pool)


def _only_if(condition: object, groups: Iterable[Group]) -> Iterator[Group]:
    for owner, values in groups:
        yield owner, values if condition else dict.fromkeys(values)


def _pod(pool: PoolInputs) -> Iterator[Group]:
    yield (
        Owner(None, "Remove it: the pods run the libvirt driver on the node's own libvirt."),
        {"DEFAULT.compute_driver": "libvirt.LibvirtDriver", "libvirt.connection_uri": None},
    )
    advice = "Remove it: Nova's state is in /var/lib/nova. Mount another disk there, on the node."
    state = {
        "DEFAULT.state_path": pool.state_folder,
        "DEFAULT.instances_path": None,
        "oslo_concurrency.lock_path": f"{pool.state_folder}/locks",
    }
    yield Owner(None, advice), state
    advice = "Remove it: the pod writes the host's provider configuration."
    yield Owner(None, advice), {"compute.provider_config_location": pool.providers_folder}
    # Images differ in whether they configure rootwrap.
    advice = "Remove it: the pods start privsep through sudo."
    yield Owner(None, advice), {"workarounds.disable_rootwrap": True}
    advice = "Put the options into `nova_conf`: further files could override any setting unseen."
    yield Owner(None, advice), {f"DEFAULT.config_{way}": None for way in ("file", "dir", "source")}
    # With it, `[upgrade_levels] compute = auto` asks the database, and every move of a guest fails.
    advice = "Remove it: nova-compute may reach no database."
    yield Owner(None, advice), {"api_database.connection": None}
    # The pod reads this one from its Node.
    yield Owner("hosts.NAME.service"), {"DEFAULT.host": None}
    # Speak the RPC version of the oldest compute host while a release rolls out.
    yield None, {"upgrade_levels.compute": "auto"}


def _guests(pool: PoolInputs) -> Iterator[Group]:
    settings, guest = pool.settings, pool.guest
    yield Owner("vcpu_type"), {"libvirt.cpu_mode": guest.mode, "libvirt.cpu_models": guest.models}
    yield Owner("cpu_extra_flags"), {"libvirt.cpu_model_extra_flags": guest.extra_flags}
    skip = settings.skip_cpu_compare_on_dest
    yield Owner("skip_cpu_compare_on_dest"), {"workarounds.skip_cpu_compare_on_dest": skip}
    yield Owner("cpu_pinning"), {"DEFAULT.vcpu_pin_set": None}
    yield Owner("virt_type"), {"libvirt.virt_type": settings.virt_type}
    native = [f"{settings.arch or X86}={settings.machine_type}"] if settings.machine_type else []
    machine_types = (*native, *settings.emulation.machine_types)
    yield Owner("machine_type"), {"libvirt.hw_machine_type": machine_types}
    # With none, a q35 guest has room for one more volume or port.
    yield None, {"libvirt.num_pcie_ports": 16}


def _migration(pool: PoolInputs) -> Iterator[Group]:
    addresses = {
        "DEFAULT.my_ip": HostAddress(),
        "libvirt.live_migration_inbound_addr": HostAddress(),
        # Before Nova 29, cold migration uses my_ip.
        "libvirt.migration_inbound_addr": HostAddress() if pool.nova >= 29 else None,
    }
    yield Owner("live_migration_interface"), addresses
    transport: Values = {
        "libvirt.live_migration_scheme": "tls" if pool.libvirt_tls else "tcp",
        # The scheme covers libvirt's own connection; this covers memory and disks.
        "libvirt.live_migration_with_native_tls": pool.libvirt_tls,
        "libvirt.live_migration_uri": None,
        "libvirt.live_migration_tunnelled": None,
    }
    yield Owner("libvirt.transport"), transport


def _storage(pool: PoolInputs) -> Iterator[Group]:
    images, chosen = pool.settings.images, pool.settings.images.chosen
    yield Owner("images.backend"), {"libvirt.images_type": chosen.images_types[0]}
    yield None, chosen.presets
    for kind, backend in BACKENDS.items():
        is_chosen = kind == images.kind
        options = (chosen if is_chosen else backend.model_construct()).options(pool.files_folder)
        yield from _only_if(is_chosen, ((Owner(key), {name: v}) for key, name, v in options))
    encryption = {f"ephemeral_storage_encryption.{key}": value for key, value in images.encryption}
    yield from _only_if(images.encryption.enabled, [(Owner("images.encryption"), encryption)])
    multipath = pool.settings.volumes.multipath or None
    yield Owner("volumes.multipath"), {"libvirt.volume_use_multipath": multipath}


def _message_bus(pool: PoolInputs) -> Iterator[Group]:
    bus = pool.plane.bus_of(pool.settings.cell)
    url = FromSecret(bus.password_secret, partial(_transport_url, bus)) if bus else None
    tls, queues = (bus.tls, bus.stated_options) if bus else (False, {})
    values: Values = {
        "DEFAULT.transport_url": url,
        "oslo_messaging_rabbit.ssl": tls or None,
        "oslo_messaging_rabbit.rabbit_quorum_queue": queues.get("rabbit_quorum_queue"),
    }
    yield Owner("control_plane.message_bus"), values
    # Without a CA file, oslo.messaging accepts any certificate.
    ca_file = pool.own_ca_file if pool.plane.ca_config_map else pool.system_ca_file
    trust = {"oslo_messaging_rabbit.ssl_ca_file": ca_file if tls else None}
    yield Owner("control_plane.ca_config_map"), trust


def _transport_url(bus: MessageBus, password: str) -> str:
    if "/" in password:
        # oslo.messaging hands it to kombu unescaped, and the traceback shows how it starts.
        raise ValueError(
            f"the secret {bus.password_secret} holds a slash, with which Nova's RabbitMQ driver "
            "cannot connect"
        )
    account = f"{quote(bus.user, safe='')}:{quote(password, safe='')}"
    port = 5671 if bus.tls else 5672
    hosts = (host if ":" in host.rpartition("]")[2] else f"{host}:{port}" for host in bus.hosts)
    nodes = ",".join(f"{account}@{host}" for host in hosts)
    return f"rabbit://{nodes}/{quote(bus.virtual_host, safe='')}"


def _apis(pool: PoolInputs) -> Iterator[Group]:
    plane = pool.plane
    # Nova formats Cinder's URL with `%`.
    cinder = plane.cinder.endpoint and re.sub(r"%(?!\(project_id\)s)", "%%", plane.cinder.endpoint)
    for service, option, url in (
        ("placement", "endpoint_override", plane.placement.endpoint),
        ("neutron", "endpoint_override", plane.neutron.endpoint),
        ("glance", "endpoint_override", plane.glance.endpoint),
        ("glance", "api_servers", None),
        ("cinder", "endpoint_template", cinder),
        ("barbican", "barbican_endpoint", plane.barbican.endpoint),
    ):
        yield Owner(f"control_plane.{service}.endpoint"), {f"{service}.{option}": url}
    sessions = ("placement", "neutron", "glance", "cinder", "service_user")
    trusting = (*(f"{section}.cafile" for section in sessions), "barbican.verify_ssl_path")
    ca_file = pool.own_ca_file if plane.ca_config_map else None
    yield Owner("control_plane.ca_config_map"), dict.fromkeys(trusting, ca_file)
    yield from _only_if(plane.keystone, _keystone(pool, plane.keystone or _NO_KEYSTONE))


def _keystone(pool: PoolInputs, keystone: Keystone) -> Iterator[Group]:
    plane, owner = pool.plane, Owner("control_plane.keystone")
    for section in ("placement", "neutron", "cinder"):
        yield owner, _login(section, keystone, getattr(plane, section))
    yield owner, _login("service_user", keystone)
    yield from _feature_logins(pool.settings, keystone)
    for section in ("placement", "neutron", "glance"):
        yield owner, {f"{section}.valid_interfaces": keystone.interface}
        yield owner, {f"{section}.region_name": keystone.region}
    others: Values = {
        "cinder.os_region_name": keystone.region,
        "barbican.auth_endpoint": keystone.auth_url,
        "barbican.barbican_endpoint_type": keystone.interface,
        "barbican.barbican_region_name": keystone.region,
        # Cinder refuses to detach a volume without it.
        "service_user.send_service_user_token": True,
    }
    yield owner, others
    # This alias also finds `block-storage`, a name that older releases refuse here.
    yield None, {"cinder.catalog_info": f"volumev3::{keystone.interface}URL"}
    yield None, {"key_manager.backend": "barbican"}


def _feature_logins(settings: Settings, keystone: Keystone) -> Iterator[Group]:
    for key, feature in settings.set_features():
        yield from ((Owner(key), _login(section, keystone)) for section in feature.accounts())


def _login(section: str, keystone: Keystone, service: ServiceWithUser | None = None) -> Values:
    user, secret = (service.user, service.password_secret) if service else (None, None)
    values: Values = {
        "auth_type": "password",
        "auth_url": keystone.auth_url,
        "username": user or keystone.user,
        "password": FromSecret(secret or keystone.password_secret),
        "user_domain_name": keystone.user_domain,
        "project_name": keystone.project,
        "project_domain_name": keystone.project_domain,
        **dict.fromkeys(_OTHER_LOGIN_OPTIONS.split()),
    }
    return {f"{section}.{name}": value for name, value in values.items()}
