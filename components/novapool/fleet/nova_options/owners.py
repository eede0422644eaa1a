"""The options of nova.conf that `nova_conf` must leave alone, and what sets them instead."""

from collections.abc import Iterator
from dataclasses import dataclass

from novapool.fleet import features
from novapool.fleet.nova_options import Registry, normal
from novapool.fleet.raw_conf import Place
from novapool.fleet.settings import Settings


@dataclass(frozen=True)
class Owner:
    setting: str | None
    """The key of the fleet file, if there is one."""
    advice: str = ""

    @property
    def remedy(self) -> str:
        return f"Use `{self.setting}` instead." if self.setting else self.advice


_ACCOUNTS = ("placement", "neutron", "cinder", "service_user")
# With what would change who logs in, or where, behind the typed settings' backs.
_LOGIN = (
    "auth_type auth_section auth_url username user_id user_domain_name user_domain_id password "
    "project_name project_id project_domain_name project_domain_id domain_name domain_id "
    "default_domain_name default_domain_id system_scope trust_id tenant_name tenant_id"
)
_TYPED: dict[str, dict[str, str]] = {
    "vcpu_type": {"libvirt": "cpu_mode cpu_models cpu_model"},
    "cpu_extra_flags": {"libvirt": "cpu_model_extra_flags"},
    "skip_cpu_compare_on_dest": {"workarounds": "skip_cpu_compare_on_dest"},
    "cpu_pinning": {"DEFAULT": "vcpu_pin_set"},
    "virt_type": {"libvirt": "virt_type"},
    "machine_type": {"libvirt": "hw_machine_type"},
    "live_migration_interface": {
        "DEFAULT": "my_ip",
        "libvirt": "live_migration_inbound_addr migration_inbound_addr",
    },
    "libvirt.transport": {
        "libvirt": "live_migration_scheme live_migration_with_native_tls live_migration_uri "
        "live_migration_tunnelled"
    },
    "images.backend": {"libvirt": "images_type"},
    "images.lvm.volume_group": {"libvirt": "images_volume_group"},
    "images.encryption": {"ephemeral_storage_encryption": "enabled cipher key_size"},
    "images.ceph": {"libvirt": "images_rbd_pool images_rbd_ceph_conf rbd_user rbd_secret_uuid"},
    "volumes.multipath": {"libvirt": "volume_use_multipath"},
    "hosts.NAME.service": {"DEFAULT": "host"},
    "control_plane.message_bus": {
        "DEFAULT": "transport_url",
        "oslo_messaging_rabbit": "ssl rabbit_quorum_queue",
    },
    "control_plane.keystone": {
        **dict.fromkeys(("placement", "neutron"), f"{_LOGIN} valid_interfaces region_name"),
        "cinder": f"{_LOGIN} os_region_name",
        "service_user": f"{_LOGIN} send_service_user_token",
        "glance": "valid_interfaces region_name",
        "barbican": "auth_endpoint barbican_endpoint_type barbican_region_name",
    },
    "control_plane.placement.endpoint": {"placement": "endpoint_override"},
    "control_plane.neutron.endpoint": {"neutron": "endpoint_override"},
    "control_plane.glance.endpoint": {"glance": "endpoint_override api_servers"},
    "control_plane.cinder.endpoint": {"cinder": "endpoint_template"},
    "control_plane.barbican.endpoint": {"barbican": "barbican_endpoint"},
    "control_plane.ca_config_map": {
        **dict.fromkeys((*_ACCOUNTS, "glance"), "cafile"),
        "barbican": "verify_ssl_path",
        "oslo_messaging_rabbit": "ssl_ca_file",
    },
}
_FIXED: dict[str, dict[str, str]] = {
    "Remove it: the pods run the libvirt driver on the node's own libvirt.": {
        "DEFAULT": "compute_driver",
        "libvirt": "connection_uri",
    },
    "Remove it: Nova's state is in /var/lib/nova. Mount another disk there, on the node.": {
        "DEFAULT": "state_path instances_path",
        "oslo_concurrency": "lock_path",
    },
    "Remove it: the pod writes the host's provider configuration.": {
        "compute": "provider_config_location"
    },
    "Remove it: the pods start privsep through sudo.": {"workarounds": "disable_rootwrap"},
    "Put the options into `nova_conf`: further files could override any setting unseen.": {
        "DEFAULT": "config_file config_dir config_source"
    },
}


def _places(sections: dict[str, str]) -> Iterator[Place]:
    return ((section, name) for section, names in sections.items() for name in names.split())


_OWNERS: dict[Place, Owner] = {
    **{place: Owner(None, advice) for advice, each in _FIXED.items() for place in _places(each)},
    **{place: Owner(setting) for setting, each in _TYPED.items() for place in _places(each)},
}


def owner_of(options: Registry, place: Place, settings: Settings | None = None) -> Owner | None:
    """Also under an old name, and however it is spelt. `settings` may claim further options."""
    meant = normal(place)
    logins = {
        section: key
        for key, feature in (settings.set_features() if settings else ())
        for section in feature.accounts()
    }
    for section, name in (meant, *(each.place for each in options.find(meant))):
        if key := features.owner_of(section, name):
            return Owner(key)
        if section in logins and name in _LOGIN.split():
            return Owner(logins[section])
        if (section, name) in _OWNERS:
            return _OWNERS[section, name]
    return None


def presets(settings: Settings) -> set[Place]:
    """Where novapool picks a value that no typed setting states, and `nova_conf` may differ."""
    always = {"upgrade_levels": "compute", "key_manager": "backend", "cinder": "catalog_info"}
    always["libvirt"] = "num_pcie_ports"
    by_backend = {
        "raw": {"DEFAULT": "force_raw_images use_cow_images"},
        "ceph": {"libvirt": "disk_cachemodes hw_disk_discard"},
    }
    return {*_places(always), *_places(by_backend.get(settings.images.kind, {}))}
