"""Raw options of libvirtd.conf and qemu.conf. libvirt ignores a name that it does not know."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationError, WithJsonSchema
from pydantic_core import InitErrorDetails

from novapool.fleet.model import OrEmpty, matching
from novapool.fleet.validation import suggestion

Value = int | str | tuple[str, ...]

# libvirt's strings have no escapes, so a quote would end one.
_TEXT = re.compile(r"[ !#-\[\]-~]*")
_SWITCH = {"true": 1, "1": 1, "false": 0, "0": 0}
_SECRET = re.compile(r"pass(word|wd|phrase)")
_NO_SECRETS = "a fleet file holds no secrets, and libvirt's files are in a ConfigMap"
_CERTIFICATES = "set `libvirt.certificates`"
_BY_POOL = "set the pool's `live_migration_interface`"


@dataclass(frozen=True)
class ConfFile:
    name: str
    presets: Mapping[str, Value]
    """novapool's choices, which a fleet may replace."""
    owned: Mapping[str, str]
    """Patterns of the names that a fleet may not set, and what to do instead."""
    switches: str
    numbers: str
    texts: str
    lists: str
    ranges: tuple[str, ...] = ()
    """The options NAME_min and NAME_max are ports."""

    def check(self, given: dict[str, Any]) -> dict[str, Value | None]:
        read: dict[str, Value | None] = {}
        faults: dict[str, ValueError] = {}
        for name, value in given.items():
            try:
                read[name] = None if value is None else self._read(name, value)
            except ValueError as fault:
                faults[name] = fault
        for low, high in ((f"{each}_min", f"{each}_max") for each in self.ranges):
            first, last = (self.options(read).get(end) for end in (low, high))
            if isinstance(first, int) and isinstance(last, int) and first > last:
                faults[low if low in read else high] = ValueError(
                    f"leaves no port between {low} ({first}) and {high} ({last}); set both"
                )
        if faults:
            details = [
                InitErrorDetails(type="value_error", loc=(name,), input=None, ctx={"error": fault})
                for name, fault in faults.items()
            ]
            raise ValidationError.from_exception_data(self.name, details)
        return read

    def options(self, given: Mapping[str, Value | None]) -> dict[str, Value]:
        """The presets and the fleet's options, sorted so that their order outdates no pod."""
        stated = {name: value for name, value in given.items() if value is not None}
        return dict(sorted({**self.presets, **stated}.items()))

    def _read(self, name: str, value: Any) -> Value:
        if _SECRET.search(name) or isinstance(value, dict):
            raise ValueError(_NO_SECRETS)
        for patterns, remedy in self.owned.items():
            if any(fnmatchcase(name, pattern) for pattern in patterns.split()):
                raise ValueError(f"belongs to novapool; {remedy}")
        if name in self.switches.split():
            if str(value).lower() not in _SWITCH:
                raise ValueError("must be true or false")
            return _SWITCH[str(value).lower()]
        if name in self.numbers.split():
            return self._number(name, value)
        if name in self.texts.split():
            return _text(value)
        if name in self.lists.split():
            return tuple(map(_text, value if isinstance(value, list | tuple) else [value]))
        known = f"{self.switches} {self.numbers} {self.texts} {self.lists}".split()
        raise ValueError(f"is no option of {self.name}{suggestion(name, known)}")

    def _number(self, name: str, value: Any) -> Value:
        if name == "max_core" and value == "unlimited":
            return "unlimited"
        least, most = (0, 2**63 - 1) if name == "max_core" else (0, 2**31 - 1)
        if name.startswith(self.ranges):
            least, most = 1024, 65_535
        elif name in self.presets:
            least = 1
        elif name.endswith("keepalive_interval"):
            least = -1
        if not re.fullmatch(r"-?[0-9]{1,19}", str(value)) or not least <= int(value) <= most:
            raise ValueError(f"must be a whole number from {least} to {most}")
        return int(value)


def _text(value: Any) -> str:
    if not isinstance(value, str) or not _TEXT.fullmatch(value):
        raise ValueError("must be one line of ASCII text, without double quotes or backslashes")
    return value


LIBVIRTD_CONF = ConfFile(
    "libvirtd.conf",
    presets={"max_client_requests": 20, "max_workers": 50, "log_outputs": "3:stderr"},
    owned={
        "listen_tls listen_tcp auth_tcp auth_tls tcp_min_ssf sasl_*": "set `libvirt.transport`",
        "listen_addr": _BY_POOL,
        "tls_port tcp_port": "Nova dials libvirt's usual ports",
        "key_file cert_file ca_file tls_no_*": _CERTIFICATES,
        "unix_sock_* auth_unix_* access_drivers": "only root and Nova may use libvirt's socket",
        "host_uuid host_uuid_source": "each host's UUID comes from its /etc/machine-id",
    },
    switches="audit_logging",
    numbers="""min_workers max_workers prio_workers max_clients max_queued_clients
        max_anonymous_clients max_client_requests admin_min_workers admin_max_workers
        admin_max_clients admin_max_queued_clients admin_max_client_requests log_level audit_level
        keepalive_interval keepalive_count admin_keepalive_interval admin_keepalive_count
        ovs_timeout""",
    texts="crl_file tls_priority log_filters log_outputs",
    lists="tls_allowed_dn_list",
)

QEMU_CONF = ConfFile(
    "qemu.conf",
    presets={
        # Above the ports that Linux gives to outgoing connections.
        "migration_port_min": 61152,
        "migration_port_max": 61215,
        # librbd has a socket for each OSD that a disk uses.
        "max_files": 32768,
        "max_processes": 131072,
    },
    owned={
        "user group dynamic_ownership swtpm_user swtpm_group": (
            "QEMU and swtpm run as users of their own"
        ),
        "security_*": "set `libvirt.apparmor`",
        "seccomp_sandbox namespaces": "it confines QEMU",
        "stdio_handler": "virtlogd keeps guests' consoles from filling the node",
        "default_tls_x509_* migrate_tls_x509_*": "set `libvirt.qemu_certificate`",
        "vnc_tls vnc_tls_x509_* vnc_sasl* vnc_auto_unix_socket": (
            "set `libvirt.vnc_tls` and `libvirt.vnc_ca_config_map`"
        ),
        "vnc_listen spice_listen": "set the pool's `console_interface`",
        "migration_address migration_host": _BY_POOL,
        "auto_shutdown_*": "set `libvirt.shutdown_seconds`",
        "lock_manager": "the pod runs no lock daemon",
    },
    switches="""vnc_allow_host_audio nographics_allow_host_audio spice_tls spice_sasl chardev_tls
        chardev_tls_x509_verify backup_tls_x509_verify nbd_tls migrate_tls_force remember_owner
        auto_dump_bypass_cache auto_start_bypass_cache set_process_name dump_guest_core mac_filter
        relaxed_acs_check log_timestamp virtiofsd_debug storage_use_nbdkit""",
    numbers="""remote_display_port_min remote_display_port_max remote_websocket_port_min
        remote_websocket_port_max migration_port_min migration_port_max max_processes max_files
        max_core max_threads_per_process max_queued keepalive_interval keepalive_count
        gluster_debug_level""",
    texts="""spice_tls_x509_cert_dir spice_sasl_dir chardev_tls_x509_cert_dir
        chardev_tls_x509_secret_uuid backup_tls_x509_cert_dir backup_tls_x509_secret_uuid
        nbd_tls_x509_cert_dir nbd_tls_x509_secret_uuid default_tls_priority vnc_tls_priority
        migrate_tls_priority nbd_tls_priority save_image_format dump_image_format
        snapshot_image_format auto_dump_path bridge_helper pr_helper slirp_helper dbus_daemon
        sched_core deprecation_behavior memory_backing_dir""",
    lists="""cgroup_controllers cgroup_device_acl hugetlbfs_mount nvram capability_filters
        shared_filesystems""",
    ranges=("migration_port", "remote_display_port", "remote_websocket_port"),
)

_Name = Annotated[str, matching(r"[A-Za-z0-9_-]{1,64}", "letters, digits and `_`")]
_Given = Annotated[
    Any,
    WithJsonSchema(
        {
            "anyOf": [
                {"type": ["string", "integer", "boolean", "null"]},
                {"type": "array", "items": {"type": "string"}},
            ]
        }
    ),
]
LibvirtdConf = Annotated[dict[_Name, _Given], OrEmpty, AfterValidator(LIBVIRTD_CONF.check)]
QemuConf = Annotated[dict[_Name, _Given], OrEmpty, AfterValidator(QEMU_CONF.check)]
