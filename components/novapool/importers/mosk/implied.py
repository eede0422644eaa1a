"""The options that MOSK's operator and chart put into nova.conf without being told."""

from novapool.fleet.raw_conf import Place, place_of, spelt
from novapool.importers.mosk.spec import Spec, raw_conf

_ALWAYS = {
    "DEFAULT.default_ephemeral_format": "ext4",
    "DEFAULT.initial_cpu_allocation_ratio": "8.0",
    "DEFAULT.initial_disk_allocation_ratio": "1.6",
    "DEFAULT.initial_ram_allocation_ratio": "1.0",
    "DEFAULT.instance_usage_audit": "true",
    "DEFAULT.instance_usage_audit_period": "hour",
    "DEFAULT.resume_guests_state_on_host_boot": "true",
    "glance.num_retries": "3",
    # Empty, so that ceph.conf decides on RBD's cache.
    "libvirt.disk_cachemodes": "",
    "libvirt.hw_disk_discard": "unmap",
    "libvirt.live_migration_permit_auto_converge": "true",
}
# Tungsten Fabric sends no event when a port is plugged, so a migration would wait in vain.
_WITH_TUNGSTEN = {"compute.live_migration_wait_for_vif_plug": "false"}
_WITH_OPEN_VSWITCH = {"workarounds.enable_qemu_monitor_announce_self": "true"}

# Those that a fleet does not take over, by the reason.
_NAMED_ALWAYS = {
    "they are for the control plane, which keeps them": (
        "DEFAULT.allow_resize_to_same_host DEFAULT.default_schedule_zone vnc.auth_schemes "
        "workarounds.disable_fallback_pcpu_query"
    ),
    "they name files of MOSK's pods": (
        "DEFAULT.log_config_append api.vendordata_jsonfile_path oslo_concurrency.lock_path "
        "oslo_policy.policy_dirs oslo_policy.policy_file"
    ),
    "they need MOSK's memcached; see `nova_conf`": "cache.backend cache.enabled",
    "MOSK has a RabbitMQ of its own for notifications; see `notifications`": (
        "notifications.notify_on_state_change oslo_messaging_notifications.driver "
        "oslo_messaging_notifications.topics oslo_messaging_notifications.transport_url"
    ),
    "our pods follow the broker, and have probes of their own": (
        "DEFAULT.rpc_ping_enabled oslo_messaging_rabbit.rabbit_ha_queues"
    ),
}
_NAMED_WITH_TUNGSTEN = {
    "only MOSK's own builds of Nova and os-vif have them": (
        "os_vif_contrail_vrouter.vrouter_port workarounds.pass_hwveb_ports_to_os_vif_plugin "
        "workarounds.skip_migration_revert_events"
    )
}
_NAMED_WITH_OPEN_VSWITCH = {
    "our pods turn it on where Neutron's Open vSwitch agent runs and it harms no running guest": (
        "os_vif_ovs.isolate_vif"
    )
}


def has_tungsten(spec: Spec) -> bool:
    backend = spec.take("features", "neutron", "backend")
    return bool(
        backend == "tungstenfabric" or (not backend and spec.peek("preset") == "compute-tf")
    )


def implied_options(spec: Spec) -> dict[Place, str]:
    """Those that the fleet takes over. A stated value beats each."""
    options = _ALWAYS | (_WITH_TUNGSTEN if has_tungsten(spec) else _WITH_OPEN_VSWITCH)
    signature = ("features", "glance", "signature")
    if spec.flag(*signature, "enabled"):
        options["glance.verify_glance_signatures"] = "true"
        if spec.flag(*signature, "certificate_validation"):
            options["glance.enable_certificate_validation"] = "true"
    return {place_of(option): value for option, value in options.items()}


def note_implied(spec: Spec) -> None:
    """Names the others, unless the deployment states them."""
    named = _NAMED_ALWAYS | (
        _NAMED_WITH_TUNGSTEN if has_tungsten(spec) else _NAMED_WITH_OPEN_VSWITCH
    )
    for why, options in named.items():
        places = map(place_of, options.split())
        if names := [
            spelt(place) for place in places if spec.peek(*raw_conf(()), "nova", *place) is None
        ]:
            spec.differs(f"MOSK sets {', '.join(names)} by itself, and the fleet does not: {why}")
